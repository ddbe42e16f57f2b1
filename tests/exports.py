"""Drawn eyes in DICOM files, as a clinic's system exports them. Imports no torch."""

import numpy as np
import pydicom
from pydicom import uid
from pydicom.fileset import FileSet

from tests.miniatures import retina


def _dataset(kind, patient, **tags):
    data = pydicom.Dataset()
    data.file_meta = pydicom.FileMetaDataset()
    data.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    data.SOPClassUID, data.SOPInstanceUID = kind, uid.generate_uid()
    data.StudyInstanceUID = uid.generate_uid(entropy_srcs=[patient, "study"])
    data.SeriesInstanceUID = uid.generate_uid(entropy_srcs=[patient, "series"])
    data.PatientID, data.PatientName, data.PatientBirthDate = patient, "Secret^Name", "19500607"
    data.StudyDate, data.StudyTime, data.StudyID = "20200101", "0900", "1"
    data.Modality, data.SeriesNumber, data.InstanceNumber = "OP", 1, 1
    data.update(tags)
    return data


def _photograph(name, patient, side, **tags):
    kind = uid.OphthalmicPhotography8BitImageStorage
    data = _dataset(kind, patient, **{"ImageLaterality": side, **tags})
    data.set_pixel_data(np.asarray(retina(name)), "RGB", 8)
    return data


def write_photograph(path, patient, side, **tags):
    path.parent.mkdir(parents=True, exist_ok=True)
    _photograph(path.name, patient, side, **tags).save_as(path, enforce_file_format=True)
    return path


def write_report(path, patient):
    _dataset(uid.BasicTextSRStorage, patient).save_as(path, enforce_file_format=True)


def write_export(folder, photographs):
    """A DICOMDIR, and a file without an extension for each (patient, side)."""
    export = FileSet()
    for number, (patient, side) in enumerate(photographs, 1):
        export.add(_photograph(number, patient, side, InstanceNumber=number))
    export.write(folder)
    return folder
