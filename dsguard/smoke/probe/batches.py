"""Following each batch from its loader to the backward pass, or the evaluation, that uses it.

That an image was opened says little: loaders read ahead, verify every file first, or hold images back in buckets.
"""

from __future__ import annotations

import json
import os
import sys
import weakref
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor
from torch.utils.data import dataloader
from torch.utils.data._utils import fetch, worker

from .events import EVALUATION, Batch, Loader, Milestone
from .opened_files import OpenedFiles
from .operations import tensors_in
from .patching import wrap
from .status import Reporter

_MOST_WAITING = 4096


@dataclass(eq=False)
class _Delivery:
    batch: Batch
    is_used: bool = False


class Batches:
    def __init__(self, reporter: Reporter, files: OpenedFiles) -> None:
        self._reporter, self._files = reporter, files
        self._loaders: weakref.WeakKeyDictionary[object, Loader] = weakref.WeakKeyDictionary()
        self._fetched: tuple[list[int | None], list[str]] = ([None], [])
        self._waiting: deque[_Delivery] = deque(maxlen=_MOST_WAITING)
        self._unused: dict[int, tuple[weakref.ref[Tensor], _Delivery]] = {}
        self._learned: list[Batch] = []
        self._is_learning: bool | None = None
        """Whether the model calls since the last batch were for training. None if there were none."""

    def attach(self) -> None:
        wrap(dataloader.DataLoader, "__init__", self._make_loader)
        wrap(dataloader._BaseDataLoaderIter, "__init__", self._iterate)
        wrap(dataloader._BaseDataLoaderIter, "__next__", self._next)
        wrap(fetch._MapDatasetFetcher, "fetch", self._fetch)
        wrap(fetch._IterableDatasetFetcher, "fetch", self._fetch)

    def _make_loader(self, make: Callable[..., None], loader: Any, /, *args: Any, **kwargs: Any) -> None:
        make(loader, *args, **kwargs)
        self._reporter.record(_describe(loader))

    def _iterate(self, start: Callable[..., None], iterator: Any, loader: Any) -> None:
        start(iterator, loader)
        self._loaders[iterator] = replace(_describe(loader), batches=_length(loader))

    def _fetch(self, load: Callable[..., Any], fetcher: object, index: Any) -> Any:
        with self._files.collecting_images() as images:
            data = load(fetcher, index)
        self._fetched = ([_as_index(each) for each in (index if isinstance(index, list) else [index])], images)
        # A worker leaves a file for its parent, since wrapping the batch could break a loader's subclass.
        caller = sys._getframe(2)
        if caller.f_code is worker._worker_loop.__code__:
            with suppress(OSError, KeyError), open(self._note(os.getpid(), caller.f_locals["idx"]), "w") as file:
                json.dump(self._fetched, file)
        return data

    def _note(self, pid: int, number: int) -> str:
        return os.path.join(self._reporter.folder, f"{pid}-{number}.batch")

    def _next(self, deliver: Callable[..., Any], iterator: Any) -> Any:
        self._settle()
        self._fetched = ([None], [])
        data = deliver(iterator)
        for process in getattr(iterator, "_workers", ()):
            with suppress(OSError, ValueError, AttributeError):
                with open(self._note(process.pid, iterator._rcvd_idx - 1)) as file:
                    self._fetched = json.load(file)
                os.remove(file.name)
        if iterator in self._loaders:
            delivery = _Delivery(Batch(self._loaders[iterator], iterator._num_yielded == 1, *self._fetched))
            if delivery.batch.starts_epoch:  # what was used with no model went to statistics or a plot
                self._forget([each for each in self._waiting if each.is_used])
            self._waiting.append(delivery)
            self._unused.update({id(tensor): (weakref.ref(tensor), delivery) for tensor in tensors_in(data)})
        return data

    def used(self, tensors: Iterable[Tensor]) -> None:
        """These are the operands of some operation."""
        for tensor in tensors:
            reference, delivery = self._unused.pop(id(tensor), (None, None))
            if reference and delivery and reference() is tensor:
                delivery.is_used = True

    def model_called(self, is_learning: bool) -> None:
        self._is_learning = self._is_learning or is_learning

    @property
    def images_in_use(self) -> list[str]:
        return [path for batch in self._learned + [each.batch for each in self._in_use()] for path in batch.images]

    def _in_use(self) -> list[_Delivery]:
        """All of them if none was seen in use, as before torch 2."""
        return [each for each in self._waiting if each.is_used] or list(self._waiting)

    def _settle(self) -> None:
        """The model has done with the batches that it was given."""
        if self._is_learning is None:
            return
        done = self._in_use()
        self._forget(done)
        if self._is_learning:
            self._learned += [each.batch for each in done]
        elif done:
            self._reporter.record(Milestone(EVALUATION, [path for each in done for path in each.batch.images]))
        self._is_learning = None

    def _forget(self, deliveries: list[_Delivery]) -> None:
        gone = set(deliveries)
        self._waiting = deque((each for each in self._waiting if each not in gone), _MOST_WAITING)
        self._unused = {key: entry for key, entry in self._unused.items() if entry[1] not in gone}

    def take_learned(self) -> list[Batch]:
        """At a backward pass, the batches behind it."""
        self._is_learning = True
        self._settle()
        learned, self._learned = self._learned, []
        return learned


def _describe(loader: Any) -> Loader:
    size = loader.batch_size or getattr(loader.batch_sampler, "batch_size", None)
    drop_last = loader.drop_last or getattr(loader.batch_sampler, "drop_last", False)
    return Loader(_length(loader.dataset), _as_index(size), bool(drop_last))


def _length(collection: Any) -> int | None:
    with suppress(Exception):  # a stream refuses in any way that it likes
        return len(collection)
    return None


def _as_index(value: Any) -> int | None:
    with suppress(TypeError, ValueError, RuntimeError):
        return int(value)
    return None
