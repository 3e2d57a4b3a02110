"""Labels against what is seen: missing boxes, badly placed ones, and images with the labels of another.

How much a mismatch means depends on how well this dataset's objects are seen at all. So each kind of fault is first
planted in a copy of the labels, and a logistic regression learns what tells it from the labels as they are.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from msgspec.structs import replace
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dsguard.auditing.arrays import Array, areas, best, covered, ious
from dsguard.auditing.findings import LIKELY, Suspicion
from dsguard.auditing.samples import Sample, spread
from dsguard.auditing.sights import Sight, shaken
from dsguard.core.wording import counted
from dsguard.rules.suspicions import suspect_box, suspect_missing_box, suspect_pairing

SAME_OBJECT = 0.5  # IoU
_FAULT_RATE = 0.03  # what is believed before looking
_MOST_FAULTS = 0.15
_PLANTS, _MOST_MOVED = 4, 30  # for each image
_LEAST_RECALL = 0.25
_LEAST_EXAMPLES = 400  # fewer are weighted up to this, or the penalty on the slopes would outweigh them
_LEAST_LABELLED = 0.7  # of the clearest objects. Below that, it is the sight that is taken to be poor


class _Odds:
    """How much likelier a row of evidence is among `these` than among `those`."""

    def __init__(self, these: list[Array], those: list[Array], freedom: float = 1) -> None:
        self.counts = counts = sum(map(len, those)), sum(map(len, these))
        self._model = None
        if all(counts):
            weights = np.repeat(max(_LEAST_EXAMPLES, sum(counts)) / 2 / np.array(counts), counts)
            self._model = make_pipeline(StandardScaler(), LogisticRegression(C=freedom, max_iter=1000))
            answers = np.repeat([0, 1], counts)
            self._model.fit(np.vstack(those + these), answers, logisticregression__sample_weight=weights)

    def chance(self, evidence: Array, before: float) -> Array:
        odds = np.zeros(len(evidence))
        if self._model is not None and len(evidence):
            odds = self._model.decision_function(evidence)
        found: Array = expit(odds + logit(before))
        return found


def _fault_odds(planted: list[Array], stated: list[Array], clearer_than: float) -> _Odds:
    """The real faults among the stated labels would teach that a fault is usual, so a second fit leaves them out.

    They are taken to be those that are `clearer_than` that share of the planted ones.
    """
    first = _Odds(planted, stated, 0.01)  # too stiff to bend around them
    if not all(first.counts):
        return first
    faults, evidence = np.vstack(planted), np.vstack(stated)
    chances = first.chance(evidence, 0.5)
    limit = max(np.quantile(first.chance(faults, 0.5), clearer_than), np.quantile(chances, 1 - _MOST_FAULTS))
    return _Odds(planted, [evidence[chances <= limit]])


def _rivals(sample: Sample, sight: Sight) -> Array:
    """For each label and each seen box: how far that is the same object elsewhere, and belongs to no other label."""
    overlaps = ious(sample.boxes, sight.boxes)
    is_nearest = overlaps >= best(overlaps.T)
    nested = np.maximum(covered(sample.boxes, sight.boxes), covered(sight.boxes, sample.boxes).T)
    apart = np.interp(overlaps, (0.45, 0.8), (1, 0)) * np.interp(nested, (0.1, 0.35), (0, 1))
    is_alike = sample.labels[:, None] == sight.labels
    is_free = is_nearest | (best(overlaps.T) < 0.3)
    found: Array = sight.confidences * apart * is_free * np.where(is_alike, 1, 0.5)
    return found


def _box_evidence(sample: Sample, sight: Sight) -> Array:
    support, rival = sight.support(sample.boxes), best(_rivals(sample, sight))
    agreement = best(np.interp(ious(sample.boxes, sight.boxes), (0.4, 0.8), (0, 1)) * sight.confidences)
    size, doubt = np.log(areas(sample.boxes).clip(1e-6)), 1 - support[:, 0]
    return np.column_stack([support, agreement, rival, rival * doubt, size, size * doubt])


def _image_evidence(sample: Sample, sight: Sight) -> Array:
    support, strength = sight.support(sample.boxes), sight.confidences**2
    sizes = np.sqrt(areas(sample.boxes)) + 1e-6
    closeness = np.interp(ious(sight.boxes, sample.boxes), (0.2, 0.6), (0, 1))
    matched = best(closeness * np.where(sight.labels[:, None] == sample.labels, 1, 0.5))
    strength = strength * np.maximum(matched, 1 - covered(sight.boxes, sample.ignored).sum(axis=1).clip(0, 1))
    found, total = strength @ matched, strength.sum()
    shares = [*(sizes @ support / sizes.sum()), support[:, 0].max(), (found + 0.1) / (total + 0.2)]
    return np.array([[*shares, np.log1p(found), np.log1p(total - found), np.log(len(sizes))]])


def _sight_evidence(sight: Sight) -> Array:
    return np.column_stack([sight.confidences, logit(sight.confidences.clip(0.01, 0.999))])


def _ignored(sample: Sample, sight: Sight) -> Array:
    inside = covered(sight.boxes, sample.ignored).sum(axis=1)
    found: Array = np.maximum(inside, 2.5 * best(ious(sight.boxes, sample.ignored))).clip(0, 1)
    return found


def _unlabelled(sample: Sample, sight: Sight) -> Array:
    """For each seen box, how far no label accounts for it. A cup may lie within a table, but hardly within a cup."""
    is_alike, overlaps = sight.labels[:, None] == sample.labels, ious(sight.boxes, sample.boxes)
    within = (covered(sight.boxes, sample.boxes) * np.where(is_alike, 1, 0.5)).sum(axis=1).clip(0, 1)
    apart = np.interp(best(overlaps), (0.2, SAME_OBJECT), (1, 0))
    found: Array = apart * (1 - 0.8 * within**2) * (1 - _ignored(sample, sight))
    return found


class Judge:
    def __init__(self, teachers: Sequence[Sample], look: Callable[[Sample], Sight]) -> None:
        self._look = look
        random, others = np.random.default_rng(0), [each for each in teachers if len(each.boxes)]
        sound_boxes, moved_boxes, sound_images, mixed_images, labelled, unlabelled = (list[Array]() for _ in range(6))
        self._found, self._boxes = 0, 0
        for sample, sight in zip(teachers, map(look, teachers), strict=True):
            overlaps, evidence = ious(sight.boxes, sample.boxes), _sight_evidence(sight)
            labelled.append(evidence[best(overlaps) >= SAME_OBJECT])
            unlabelled.append(evidence[(best(overlaps) < SAME_OBJECT) & (_ignored(sample, sight) < 0.5)])
            self._found += int((best(overlaps.T) >= SAME_OBJECT).sum())
            self._boxes += len(sample.boxes)
            if not len(sample.boxes):
                continue
            # As few of a crowd as are moved, or any box that is unlike the crowd's would pass for a planted one.
            sound_boxes.append(_box_evidence(sample, sight)[spread(range(len(sample.boxes)), 2 * _MOST_MOVED)])
            sound_images.append(_image_evidence(sample, sight))
            for other in (others[at] for at in random.integers(len(others), size=_PLANTS)):
                moved_boxes.append(_planted_evidence(sample, sight, random))
                mixed_images += [] if other is sample else [_image_evidence(other, sight)]
        self._box, self._image = (
            _fault_odds(moved_boxes, sound_boxes, 0.7),
            _fault_odds(mixed_images, sound_images, 0.4),
        )
        self._object = _Odds(labelled, unlabelled)
        self._labelled_share = (self._object.counts[1] + 1) / (sum(self._object.counts) + 2)
        clearest = self._object.chance(np.vstack(labelled), self._labelled_share).max(initial=0)
        self._ceiling = max(clearest, _LEAST_LABELLED)

    @property
    def recall(self) -> float:
        """The share of the teachers' boxes that were seen."""
        return self._found / max(self._boxes, 1)

    def remark(self, images: int, seer: str) -> str:
        doubt = ": too few to tell much of missing or misplaced ones" if self.recall < _LEAST_RECALL else ""
        return f"audited {counted(images, '{image|images}')}, where {seer} find {self.recall:.0%} of the boxes{doubt}"

    def suspicions(self, sample: Sample) -> Iterator[Suspicion]:
        sight = self._look(sample)
        missing = (self._object.chance(_sight_evidence(sight), self._labelled_share) / self._ceiling).clip(0, 1)
        missing = missing * _unlabelled(sample, sight)
        if len(sample.boxes):
            yield Suspicion(
                suspect_pairing, sample.row, self._image.chance(_image_evidence(sample, sight), _FAULT_RATE)[0]
            )
            chances, rivals = self._box.chance(_box_evidence(sample, sight), _FAULT_RATE), _rivals(sample, sight)
            for row, label, chance, own in zip(sample.objects, sample.labels, chances, rivals, strict=True):
                if own.max(initial=0) < 0.2:
                    yield Suspicion(suspect_box, row, chance)
                    continue
                missing[own.argmax()] *= chance < LIKELY  # it has a box, if a poor one
                yield Suspicion(suspect_box, row, chance, label, sight.boxes[own.argmax()])
        for at in _distinct(sight.boxes, missing):
            yield Suspicion(suspect_missing_box, sample.row, missing[at], sight.labels[at], sight.boxes[at])


def _planted_evidence(sample: Sample, sight: Sight, random: np.random.Generator) -> Array:
    """Of some boxes that are moved well off their objects. The others stay, as they would around a real fault."""
    rows = np.flatnonzero(random.random(len(sample.boxes)) < min(0.5, _MOST_MOVED / len(sample.boxes)))
    moved, boxes = shaken(sample.boxes[rows], 0.2, 0.6, random), sample.boxes.copy()
    is_off = (best(ious(moved, sample.boxes)) < SAME_OBJECT) & (areas(moved) > 0)
    boxes[rows[is_off]] = moved[is_off]
    found: Array = _box_evidence(replace(sample, boxes=boxes), sight)[rows[is_off]]
    return found


def _distinct(boxes: Array, scores: Array) -> Iterator[int]:
    """One box for each object, which a detector may give under several classes."""
    is_free = scores > 0
    for at in np.argsort(-scores).tolist():
        if is_free[at]:
            is_free &= ious(boxes[at, None], boxes)[0] < SAME_OBJECT
            yield at
