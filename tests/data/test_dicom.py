"""DICOM as cameras and converters write it."""

import io

import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom.encaps import encapsulate

from fundusgraph.core.errors import DataError
from fundusgraph.data.dicom import Tags, read_tags
from fundusgraph.data.images import is_picture, read_photograph
from tests.exports import write_export, write_photograph, write_report
from tests.helpers import fundus, write_dicom

ADOBE_YCBCR = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x01"


def jpeg(pixels, **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=95, **options)
    return file.getvalue()


def with_first_marker(stream, marker):
    """Replace a JPEG's first marker, which Pillow writes as JFIF for YCbCr and Adobe for RGB."""
    return stream[:2] + marker + stream[4 + int.from_bytes(stream[4:6]) :]


def bare_rgb(pixels):
    """Encode an RGB JPEG in which neither a marker nor the components' names say that it is RGB."""
    stream = with_first_marker(jpeg(pixels, keep_rgb=True), b"")
    stream = stream.replace(b"R\x11\x00G\x11\x00B", b"\x01\x11\x00\x02\x11\x00\x03")
    return stream.replace(b"R\x00G\x00B", b"\x01\x00\x02\x00\x03")


STREAMS = {
    "JFIF": lambda pixels: jpeg(pixels, subsampling="4:2:2"),
    "Adobe YCbCr": lambda pixels: with_first_marker(jpeg(pixels), ADOBE_YCBCR),
    "bare YCbCr": lambda pixels: with_first_marker(jpeg(pixels, subsampling="4:2:2"), b""),
    "bare whole YCbCr": lambda pixels: with_first_marker(jpeg(pixels, subsampling="4:4:4"), b""),
    "Adobe RGB": lambda pixels: jpeg(pixels, keep_rgb=True),
    "named RGB": lambda pixels: with_first_marker(jpeg(pixels, keep_rgb=True), b""),
    "bare RGB": bare_rgb,
}


def read_jpeg_dicom(path, stream, tagged):
    data = pydicom.dcmread(write_dicom(path, fundus(), "RGB"))
    data.PixelData = encapsulate([stream])
    data["PixelData"].is_undefined_length = True
    data.PhotometricInterpretation = tagged
    data.file_meta.TransferSyntaxUID = pydicom.uid.JPEGBaseline8Bit
    data.save_as(path)
    return read_photograph(path).astype(int)


@pytest.mark.parametrize("tagged", ["RGB", "YBR_FULL_422"])
@pytest.mark.parametrize("stream", STREAMS)
def test_a_jpeg_keeps_its_colours_however_it_is_tagged(tmp_path, stream, tagged):
    pixels = read_jpeg_dicom(tmp_path / "p.dcm", STREAMS[stream](fundus()), tagged)
    assert pixels[80, 100] == pytest.approx((190, 90, 40), abs=2)
    assert pixels[0, 0] == pytest.approx((0, 0, 0), abs=2)


@pytest.mark.parametrize("stream", ["bare RGB", "bare whole YCbCr"])
def test_so_does_a_pale_retina_without_a_surround(tmp_path, stream):
    pale = fundus(radii=(500, 500), colour=(180, 130, 100))
    pixels = read_jpeg_dicom(tmp_path / "p.dcm", STREAMS[stream](pale), "RGB")
    assert pixels[80, 100] == pytest.approx((180, 130, 100), abs=2)


@pytest.mark.filterwarnings("ignore:The number of bytes of pixel data")
@pytest.mark.parametrize(("kind", "bits"), [(np.uint8, 8), (np.uint16, 16)])
def test_three_samples_under_a_header_of_one_are_named(tmp_path, kind, bits):
    path = write_dicom(tmp_path / "p.dcm", fundus().astype(kind), "RGB", bits, SamplesPerPixel=1)
    with pytest.raises(DataError, match=r"p\.dcm cannot be decoded as DICOM"):
        read_photograph(path)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, Tags("T1", "right", "2020-01-01")),
        ({"ImageLaterality": "", "Laterality": "L"}, Tags("T1", "left", "2020-01-01")),
        ({"AcquisitionDateTime": "20190203101500"}, Tags("T1", "right", "2019-02-03")),
        ({"PatientID": "Anonymous", "ImageLaterality": "U", "StudyDate": ""}, Tags()),
    ],
)
def test_the_tags_give_patient_side_and_day(tmp_path, given, expected):
    tags = read_tags(write_photograph(tmp_path / "p", "T1", "R", **given))
    assert tags == expected
    assert not any(secret in repr(tags) for secret in ("Secret", "1950"))


def test_dicom_without_pixels_is_no_picture_unless_it_has_lost_them(tmp_path):
    write_export(tmp_path, [("T1", "R")])
    write_report(tmp_path / "report.dcm", "T1")
    whole = write_photograph(tmp_path / "whole.ima", "T1", "R")
    (tmp_path / "cut").write_bytes(whole.read_bytes()[:420])
    files = {path.name: is_picture(path) for path in tmp_path.iterdir() if path.is_file()}
    assert files == {"DICOMDIR": False, "report.dcm": False, "whole.ima": True, "cut": True}
