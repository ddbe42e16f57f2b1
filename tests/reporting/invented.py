"""Invented predictions, with a chosen skill for each row, so that tests need no training."""

import numpy as np
from scipy.special import softmax

from fundusgraph.core.hashing import short_digest
from fundusgraph.metrics.predictions import Predictions, RunPredictions
from fundusgraph.reporting.results import load_row
from fundusgraph.reporting.significance import Statistics

SHARES = np.array([1334, 447, 183, 148, 39])


def generator(*seed):
    """A random generator that any values can seed."""
    return np.random.default_rng(int(short_digest(seed), 16))


def guess(labels, patients, skill, rng, grades=5):
    """Predictions in which the true grade's logit is `skill` above the others, with unit noise."""
    logits = skill * np.eye(grades)[labels] + rng.normal(size=(len(labels), grades))
    chances = softmax(logits, axis=1).astype(np.float32)
    return Predictions.pseudonymous("test", list(patients), labels, chances)


def write_run(layout, run, skill, eyes):
    """Write an invented predictions folder for a run, with a history and a record."""
    grades, protocol = len(run.dataset.grades), run.split.protocol
    rng = generator(run.dataset.name, 0 if protocol.test_on else run.split.number)
    labels = rng.choice(grades, eyes, p=SHARES[:grades] / SHARES[:grades].sum())
    rng = generator(run.id)
    test, validation = (
        guess(labels[:count], np.arange(count) // 2, skill, rng, grades)
        for count in (eyes, 20 * protocol.validated)
    )
    scored = f"validation_{run.recipe.select_by}"
    history = [
        {
            "epoch": epoch,
            "loss": 1 / epoch + rng.uniform(0, 0.05),
            scored: 0.8 - 0.5 / epoch + rng.uniform(0, 0.05) if protocol.validated else None,
        }
        for epoch in range(1, run.recipe.epochs + 1)
    ]
    # A sweep's splits choose its candidates in turn.
    chosen = run.alternatives[(run.split.number - 1) % len(run.alternatives)]
    model = {"run": chosen.trained.id, "grades": run.dataset.grades, "checksum": "c" * 64}
    record = {
        "checksum": "p" * 64,
        "test_dataset": run.dataset.name,
        "dataset_checksum": short_digest(run.dataset.name),
        "eyes": {"test": eyes, "validation": len(validation.ids)},
    }
    if run.imported:
        history, model = [], {**model, "epoch": None}
        record |= {"imported": run.imported.name, "grades_only": False}
    else:
        model |= {
            "epoch": run.recipe.epochs,
            "training_eyes": 3 * eyes,
            "seconds": 90,
            "hardware": {"device": "Abacus", "precision": "float32", "threads": 1},
            "fundusgraph": "0.1.0",
            "commit": "0123456789ab",
        }
    if run.candidates:
        candidates = [
            {"run": each.trained.id, "epoch": 1, "validation": {"qwk": 0.5 + (each is chosen) / 4}}
            for each in run.candidates
        ]
        record["sweep"] = {"select_by": "qwk", "candidates": candidates}
    if run.findings:
        sources = {"lesions": "trained on photographs of IDRiD and FGADR"}
        record["findings"] = {"sources": sources, "fall_backs": {}}
    embeddings = np.zeros((eyes, 0), np.float32)
    made = RunPredictions({**record, "model": model}, test, validation, embeddings, history)
    made.save(layout.predictions(run))


def invent(study, skills, eyes=200):
    """Write every row's predictions, and return the loaded results and their statistics."""
    for row in study.rows:
        for run in (run for runs in row.runs.values() for run in runs):
            write_run(study.layout, run, skills.get(row.name, 1.0), eyes)
    results = [load_row(study.layout, row) for row in study.rows]
    return results, Statistics(study.tables.values(), results)
