"""A bundle at work: samples in, diagnoses out."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from liftwatch.edge_runtime import verdict
from liftwatch.edge_runtime.baseline import pipeline
from liftwatch.edge_runtime.bundle import Bundle, read_bundle
from liftwatch.edge_runtime.diagnosis import Diagnosis
from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.evidence import Explainer
from liftwatch.edge_runtime.graph import Graph, Provider
from liftwatch.edge_runtime.rows import Array, to_iso
from liftwatch.edge_runtime.sampler import Sample, Sampler
from liftwatch.edge_runtime.spec import Prepared, Tensors

TOLERANCE = 1e-4  # of a probability, or of the target's range
_DECIMALS = 5


def stack(prepared: Sequence[Prepared]) -> tuple[Tensors, Array]:
    """All segments in one batch, and how many each sample has."""
    counts = np.array([len(each.tensors["features"]) for each in prepared])
    if len(prepared) == 1:
        return prepared[0].tensors, counts
    names = prepared[0].tensors
    return {name: np.concatenate([p.tensors[name] for p in prepared]) for name in names}, counts


class Model:
    """Making one replays the bundle's probes, and fails unless they give the recorded answers."""

    def __init__(self, bundle: Bundle, provider: Provider = "cpu") -> None:
        self.manifest, self.reference = bundle.manifest, bundle.reference
        self.spec = bundle.manifest.spec()
        self.pipeline = pipeline(self.spec)
        self.digest = bundle.digest()
        self.graph = Graph(bundle.graph, provider)
        self.parity = self._replay_probes(bundle)
        self._explainer = Explainer(self.pipeline, self.graph, self.reference)

    @classmethod
    def load(cls, path: Path | str, provider: Provider = "cpu") -> "Model":
        bundle = read_bundle(Path(path))
        try:
            return cls(bundle, provider)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def sampler(self, lateness: int = 0) -> Sampler:
        """`lateness`, in milliseconds, holds each window open for that much longer."""
        return self.pipeline.sampler(self.graph.inputs, lateness)

    def answers(self, prepared: Sequence[Prepared]) -> Array:
        """A row each: class probabilities, or an interval's low end, the estimate, its high end."""
        tensors, counts = stack(prepared)
        return verdict.pool(self.graph.run(tensors), counts)

    def diagnose(self, samples: Sequence[Sample]) -> list[Diagnosis]:
        diagnoses = [self._blank(sample) for sample in samples]
        pairs = [(d, s.prepared) for d, s in zip(diagnoses, samples, strict=True) if s.prepared]
        if pairs:
            self._answer([d for d, _ in pairs], [p for _, p in pairs])
        return diagnoses

    def _replay_probes(self, bundle: Bundle) -> float:
        try:
            prepared = [self.pipeline.prepare(p.values, self.graph.inputs) for p in bundle.probes]
            expected = np.array([probe.answer for probe in bundle.probes])
            worst = float(np.abs(self.answers(prepared) - expected).max())
        except Exception as error:  # A damaged bundle can fail anywhere in the pipeline.
            raise InputError(f"its probes cannot run ({error!r}); export it again") from None
        if not (worst := worst / self.manifest.target_range) <= TOLERANCE:
            raise InputError(
                f"the graph's answers differ from the trained model's by {worst:.2g} "
                f"(at most {TOLERANCE:g} is allowed); train and export it again"
            )
        return worst

    def _blank(self, sample: Sample) -> Diagnosis:
        key = f"{sample.well}\0{sample.timestamp}\0{sample.status}\0".encode(errors="replace")
        digest = hashlib.blake2b(self.digest + key + sample.fingerprint, digest_size=16)
        return Diagnosis(
            digest.hexdigest(),
            sample.well,
            None if sample.timestamp is None else to_iso(sample.timestamp),
            self.manifest.name,
            self.manifest.version,
            sample.status,
            reason=sample.reason,
            case=sample.case,
            simulated=self.manifest.simulated,
        )

    def _answer(self, diagnoses: list[Diagnosis], prepared: list[Prepared]) -> None:
        classes, count = self.manifest.classes, len(prepared)
        tensors, counts = stack(prepared)
        outputs = self.graph.run(tensors)
        answers = verdict.pool(outputs, counts).astype(np.float64)
        best = answers.argmax(1) if classes else np.zeros(count, int)
        distance = self.reference.distance(tensors["features"], best.repeat(counts))
        novel = (verdict.pool(distance, counts) > self.reference.limits[best]).tolist()
        margin = self.manifest.thresholds.margin if classes else 0
        close = (verdict.lead(answers) < margin).tolist()
        finite = np.isfinite(answers.sum(1)).tolist()
        rounded = (answers.clip(0, 1).round(_DECIMALS) if classes else answers).tolist()
        for i, (diagnosis, ready) in enumerate(zip(diagnoses, prepared, strict=True)):
            diagnosis.missing, diagnosis.details = ready.missing, ready.extras
            if not finite[i]:
                diagnosis.status, diagnosis.reason = "bad_data", "the input is far out of range"
                continue
            self._fill(diagnosis, rounded[i], best[i])
            healthy = not classes or diagnosis.label == self.manifest.healthy
            doubt = ready.doubt or ready.doubts.get(diagnosis.label or "")
            diagnosis.reason = doubt or verdict.doubt(
                novel=novel[i], close=close[i], healthy=healthy, dead=ready.dead
            )
            diagnosis.status = "unsure" if diagnosis.reason else "ok"
        self._explain(diagnoses, tensors, outputs, counts, best if classes else best + 1)

    def _fill(self, diagnosis: Diagnosis, answer: list[float], best: int) -> None:
        if classes := self.manifest.classes:
            diagnosis.label = classes[best]
            diagnosis.probabilities = dict(zip(classes, answer, strict=True))
        else:
            low, diagnosis.estimate, high = (float(f"{value:.6g}") for value in answer)
            diagnosis.interval = (low, high)

    def _explain(
        self, found: list[Diagnosis], tensors: Tensors, outputs: Array, counts: Array, column: Array
    ) -> None:
        """A confident healthy answer needs no evidence: nothing moved it from the usual."""
        healthy = self.manifest.healthy
        chosen = [
            i
            for i, d in enumerate(found)
            if d.status == "unsure"
            or (d.status == "ok" and (d.label is None or d.label != healthy))
        ]
        if chosen:
            first = (np.cumsum(counts) - counts)[chosen]
            picked = {name: tensor[first] for name, tensor in tensors.items()}
            evidence = self._explainer.explain(picked, outputs[first], column[chosen])
            for i, listed in zip(chosen, evidence, strict=True):
                found[i].evidence = listed
