"""From a manifest to a paper's table.

`training.train`, `evaluate.evaluate`, `compare.compare` and `sweep.sweep` are the commands. Their
way leads through these packages, and imports point back along it:

    tasks/      what is labelled and how it is scored: layers, the disc, vessels
    data/       the manifest's scans, checked; their folds; cached examples; batches
    runs/       a run's folder, with each scan's prediction
    scoring/    errors by scan and by subject, and their statistics
    report/     tables and figures

`fitting/` makes the models that `train` tests, and `tracking.py` logs how that goes.
"""
