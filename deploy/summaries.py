"""Runs and bundles, described on the terminal."""

from typing import TYPE_CHECKING

from liftwatch.deploy import console
from liftwatch.edge_runtime.bundle import Manifest
from liftwatch.edge_runtime.model import Model

if TYPE_CHECKING:
    from liftwatch.export.run import Run


def print_run(run: "Run") -> None:
    manifest, summary = run.bundle.manifest, run.summary
    console.out.print(manifest.spec().describe())
    if len(summary.candidates) > 1:
        columns = ["model", "score", "seconds", "ms", "megabytes"]
        rows = (
            [
                *(line.get(column, "") for column in columns),
                "kept" if line["kept"] else line["note"],
            ]
            for line in summary.candidates
        )
        score = "macro-F1" if manifest.classes else "MAE"
        console.print_table(["model", score, "seconds", "gateway ms", "MB", ""], rows)
        console.out.print("Below, each fold is scored by the choice that the other folds made.")
    _print_validation(manifest)
    if summary.baseline:
        console.out.print(f"A plain forest on the same folds: {console.headline(summary.baseline)}")
    console.out.print(f"{manifest.model}: {summary.cost['ms']:.2g} ms a diagnosis on one core")


def print_model(model: Model) -> None:
    manifest, data = model.manifest, model.manifest.data
    lines = [
        f"{manifest.name}, version {manifest.version} (bundle format {manifest.format})",
        f"Task: {manifest.task}. Model: {manifest.model}",
        model.spec.describe(),
        f"Classes: {', '.join(manifest.classes)}; healthy: {manifest.healthy}"
        if manifest.classes
        else f"Estimates: {manifest.target}",
        f"Trained on {data['samples']} samples of {data['wells']} "
        f"{'simulated ' * manifest.simulated}wells, fingerprint {data['fingerprint'][:16]}",
        f"Probes pass: answers differ by at most {model.parity:.1e}",
    ]
    console.out.print("\n".join(lines))
    _print_validation(manifest)


def _print_validation(manifest: Manifest) -> None:
    scores = manifest.validation
    setting = f"of unseen {scores['group']}s, in {scores['folds']} folds"
    console.print_scores(scores, setting, simulated=manifest.simulated)
