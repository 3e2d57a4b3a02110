"""An audit with no detector: probes on the features of a frozen model."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from dsguard.auditing import classes, readings
from dsguard.auditing.arrays import Array
from dsguard.auditing.classes import ClassProbe, balanced, place_vectors
from dsguard.auditing.features import Features
from dsguard.auditing.finder import Finder
from dsguard.auditing.findings import Outcome, Suspicion
from dsguard.auditing.fitting import Fits, fits_of
from dsguard.auditing.grids import Grids
from dsguard.auditing.placing import Judge
from dsguard.auditing.probes import LEAST_IMAGES, folds_of
from dsguard.auditing.renumbering import renumbering
from dsguard.auditing.samples import Sample, by_split, teachers_among, without_splits
from dsguard.core.columns import BoolArray, Rows
from dsguard.core.errors import UsageError
from dsguard.core.wording import counted, listed
from dsguard.parallel import Progress
from dsguard.rules.context import Context
from dsguard.rules.suspicions import suspect_box, suspect_missing_box, suspect_pairing

_Placing = Callable[[Sample], Iterable[Suspicion]]
_RECOGNISED = 0.5  # the share of a class's boxes in training that the probe gives that class


class _Boxes(NamedTuple):
    """All that is held for the whole dataset, with a row for each box."""

    vectors: Array
    """The two halves of its crop's, and then `place_vectors`."""
    labels: Rows
    folds: Rows
    images: Rows
    cuts: tuple[int, int]

    def probe(self, among: BoolArray, refits: int = 2) -> ClassProbe:
        rows = balanced(self.labels, among)
        return ClassProbe(self.vectors[rows], self.cuts, self.labels[rows], self.folds[rows], refits)


class ModelAudit:
    def __init__(self, context: Context, samples: list[Sample], outcome: Outcome, progress: Progress) -> None:
        self._context, self._samples, self._outcome, self._progress = context, samples, outcome, progress
        if (folds := folds_of(context, samples)) is None:
            raise UsageError(
                f"an audit learns from the dataset's own labels, and needs at least {LEAST_IMAGES} different images. "
                "With --predictions it needs fewer"
            )
        self._folds: Rows = folds

    def run(self, features: Features) -> None:
        features.compute(self._samples, self._progress)
        with self._progress("Trying other readings", 0):
            grids = Grids(features, teachers_among(self._samples))
            self._try_readings(grids)
        samples = without_splits(self._context, self._samples, [each.split for each in self._outcome.misfits])
        if any(len(each.boxes) for each in samples):
            self._judge(samples, grids, self._describe(samples, features, grids))

    def _try_readings(self, grids: Grids) -> None:
        largest: Fits | None = None
        for name, split in by_split(self._context, self._samples, self._outcome.remarks).items():
            fits = fits_of(split, grids, self._folds, largest)
            self._outcome.add_misfit(readings.misfit(name, fits.by_image, "its pictures"))
            largest = largest or fits

    def _describe(self, samples: Sequence[Sample], features: Features, grids: Grids) -> _Boxes:
        samples = [each for each in samples if len(each.boxes)]
        images = np.repeat([each.row for each in samples], [len(each.boxes) for each in samples])
        vectors, end = np.empty((0, 0), np.float16), 0
        with self._progress("Describing the boxes", len(samples)) as advance:
            for sample in samples:
                own = np.hstack([crops := features.crops(sample), place_vectors(grids(sample), sample.boxes)])
                vectors = vectors if end else np.empty((len(images), own.shape[1]), np.float16)
                vectors[end : (end := end + len(own))] = own
                advance(1)
        labels = np.concatenate([each.labels for each in samples])
        return _Boxes(vectors, labels, self._folds[images], images, (crops.shape[1] // 2, crops.shape[1]))

    def _renumbered(self, boxes: _Boxes) -> BoolArray:
        """The boxes of splits whose classes are numbered differently from training."""
        context, is_training = self._context, self._context.training_images[boxes.images]
        found = np.zeros(len(is_training), bool)
        if is_training.all() or len(np.unique(boxes.labels[is_training])) < 2:
            return found
        probe = boxes.probe(is_training, refits=0)
        is_known = np.isin(boxes.labels, probe.classes[probe.recall >= _RECOGNISED]) & ~is_training
        for name in context.data.splits:
            is_inside = context.images_of([name])[boxes.images] & ~is_training
            if len(rows := balanced(boxes.labels, is_inside & is_known)):
                seen = probe.labels(boxes.vectors[rows], boxes.folds[rows])
                if misfit := renumbering(name, boxes.labels[rows], seen, context.labelling.names, "training"):
                    self._outcome.add_misfit(misfit)
                    found |= is_inside
        return found

    def _judged_by_class(self, boxes: _Boxes, is_trusted: BoolArray) -> BoolArray:
        names, labels = self._context.labelling.names, boxes.labels[is_trusted]
        is_judged = classes.judgeable(labels, boxes.folds[is_trusted], len(names))
        present = np.unique(labels)
        if len(present) > 1 and is_judged.sum() < 2:
            is_judged[:] = False  # one class has nothing to be mistaken for
        if len(present) > 1 and (rare := [names[label] for label in present if not is_judged[label]]):
            self._outcome.remarks.append(
                f"too few boxes, or too few images, to judge the class of {listed(rare, 20)}: "
                f"it takes two classes with {classes.LEAST_BOXES} boxes each"
            )
        found: BoolArray = is_judged[boxes.labels] & is_trusted & (len(present) > 1)
        return found

    def _placing(self, samples: list[Sample], grids: Grids, boxes: _Boxes, is_trusted: BoolArray) -> _Placing:
        if {suspect_box.name, suspect_missing_box.name, suspect_pairing.name} <= self._context.options.hidden:
            self._outcome.remarks.append(f"audited {counted(len(samples), '{image|images}')}")
            return lambda sample: ()
        rows = balanced(boxes.labels, is_trusted)
        by_place = ClassProbe(boxes.vectors[rows, boxes.cuts[1] :], (), boxes.labels[rows], boxes.folds[rows], 0)
        teachers = teachers_among(samples)
        finder = Finder(grids, teachers, self._folds, by_place)
        judge = Judge(teachers, finder.look)
        self._outcome.remarks.append(judge.remark(len(samples), "the probes"))
        return judge.suspicions

    def _judge(self, samples: list[Sample], grids: Grids, boxes: _Boxes) -> None:
        with self._progress("Fitting the probes", 0):
            is_trusted = ~self._renumbered(boxes)
            is_judged = self._judged_by_class(boxes, is_trusted)
            by_look = boxes.probe(is_judged) if is_judged.any() else None
            placing = self._placing(samples, grids, boxes, is_trusted)
        with self._progress("Comparing labels with pixels", len(samples)) as advance:
            end = 0
            for sample in samples:
                found, own = list(placing(sample)), np.arange(end, end := end + len(sample.boxes))
                if by_look and len(at := own[is_judged[own]]):
                    rows = sample.objects[is_judged[own]]
                    found += classes.suspicions(by_look, rows, boxes.vectors[at], boxes.labels[at], boxes.folds[at])
                self._outcome.add_of_image(found)
                advance(1)
