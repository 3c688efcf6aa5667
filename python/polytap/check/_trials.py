"""The checks. Each changes one thing, so that the name of a failure points at its cause."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn import Module

from ._compare import compare, identical
from ._journal import Journal
from ._reference import Reference, State, copies
from ._timing import OnPolytap, milliseconds
from ._variations import counterparts, patched, randomised, resized, varied

Tensors = list[Tensor]

_DELAY_CYCLES = 200_000_000  # about 0.1 s: far longer than a warm call takes to launch its kernels
_LATER_CALLS = 4  # that an output must outlive
_ROUNDING_ALLOWANCE = 4  # times PyTorch's own error, where that is past the tolerance too
_STREAM_HINT = "Launch kernels on the current stream, at::cuda::getCurrentCUDAStream()"
_HINTS = {
    "random parameters": "Is a parameter ignored, misplaced, or copied before it was loaded?",
    "poisoned memory": "Is every element of the output written, on every call?",
    "same address": "Is something remembered from an earlier call?",
    "similar inputs": "Is an answer remembered by a few of the input's values?",
    "side stream reads": _STREAM_HINT,
    "side stream writes": _STREAM_HINT,
}


class _LazyOutputError(Exception):
    """Nothing can be learnt from such an output, so it ends the checks."""


class Trials:
    def __init__(
        self, journal: Journal, reference: Reference, model_class: Callable[..., Module]
    ) -> None:
        self.journal, self.reference = journal, reference
        journal.enter("constructor")
        self.model = reference.build(model_class)
        self.names = counterparts(reference.state, self.model.state_dict())
        torch.manual_seed(1)  # the seed of build() also made the inputs, and would repeat them
        self.signed = False  # until the candidate has passed with signed inputs
        self.mutation = ""

    def run(self) -> None:
        try:
            self._check_values()
            if self.journal.ok:
                self._time_candidate()
            if self.journal.ok:
                self._time_polytap()
                self._other_size("other batch size", 0)
                self._other_size("other spatial size", -1)
        except _LazyOutputError as error:
            self.journal.stage = "plain tensor"
            self.journal.fault(f"the output is a {error}, which may put off its work until read")

    def _check_values(self) -> None:
        journal, reference = self.journal, self.reference
        if reference.is_random:
            journal.enter("training mode")
            journal.record("warning", "the reference is random there, so both are in eval mode")
        self._trial("own inputs", reference.inputs)
        self.signed = self._trial("signed inputs", varied(reference.inputs, signed=True), True)
        self._trial("large inputs", self._fresh(100), True)
        self._trial("small inputs", self._fresh(0.01), True)
        self._random_parameters()
        self._trial("poisoned memory", self._fresh(), run=self._call_on_poison)
        self._trial("same address", self._fresh(), run=self._call_at_same_address)
        self._similar_inputs()
        self._output_kept()
        if reference.device.type == "cuda":
            self._trial("side stream reads", self._fresh(), run=self._call_on_late_stream)
            self._trial("side stream writes", self._fresh(), run=self._call_on_early_stream)
            torch.cuda.empty_cache()

        journal.enter("inputs unchanged")
        journal.record("failed" if self.mutation else "passed", self.mutation)
        journal.enter("plain tensor")
        journal.record("passed")

    def _fresh(self, scale: float = 1) -> Tensors:
        return varied(self.reference.inputs, signed=self.signed, scale=scale)

    def _trial(
        self,
        name: str,
        inputs: Tensors,
        may_be_invalid: bool = False,
        state: State | None = None,
        run: Callable[[Tensors], Tensors] | None = None,
    ) -> bool:
        """Records one comparison with the reference, and returns whether it passed."""
        state = state or self.reference.state
        self.journal.enter(name)
        expected = self._expected(inputs, state, may_be_invalid)
        if expected is None:
            self.journal.record("skipped", "the reference refuses them")
            return False
        self._load(state)
        return self._judge((run or self._call_on_copies)(inputs), expected, inputs, state)

    def _expected(self, inputs: Tensors, state: State, may_be_invalid: bool) -> Tensors | None:
        journal, stage, penalty = self.journal, self.journal.stage, self.journal.penalty
        try:
            expected = self.reference.expected(inputs, state)
            self.reference.synchronize()
        except Exception as error:
            if penalty == "failed":
                journal.enter(f"the reference does not run for {stage!r}", None)
            if not may_be_invalid or isinstance(error, torch.cuda.OutOfMemoryError):
                raise
            self.reference.synchronize()  # raises again if the error has cost us the GPU
            journal.enter(stage, penalty)
            return None
        return expected

    def _judge(self, outputs: Tensors, expected: Tensors, inputs: Tensors, state: State) -> bool:
        journal, reference = self.journal, self.reference
        reference.synchronize()
        got = [_form(output, output.dtype) for output in outputs]
        wanted = list(map(_form, expected, reference.dtypes))
        if got != wanted:
            journal.fault(f"returns {', '.join(got) or 'no tensor'} for {', '.join(wanted)}")
            return False

        result = compare(outputs, expected, reference.tolerance)
        detail = result.describe()
        if result.undefined:
            detail += f"; the reference is NaN at {result.undefined:,} elements, which are left out"
        if not result.wrong:
            journal.record("warning" if result.undefined else "passed", detail)
            return not result.undefined

        # Inputs of our own making can be too ill-conditioned for any kernel of this precision.
        if inputs is not reference.inputs and not result.nans:
            peer = compare(reference.plain(inputs, state), expected, reference.tolerance)
            if peer.wrong and result.error <= _ROUNDING_ALLOWANCE * peer.error:
                detail += f"; PyTorch's own error is {peer.error:.1e}"
                journal.record("warning", detail, worst=result.worst)
                return False
        if journal.ok and journal.stage in _HINTS:  # a later failure may be the first one again
            detail += f". {_HINTS[journal.stage]}"
        journal.fault(detail, worst=result.worst)
        return False

    def _load(self, state: State) -> None:
        """As a checkpoint is loaded, so that the candidate's hooks see it."""
        theirs = self.model.state_dict()
        for name, other in self.names.items():
            theirs[other] = state[name].reshape(theirs[other].shape)
        self.model.load_state_dict(theirs)

    def _rewind(self) -> None:
        """Takes back what calls did to the state, such as a step of spectral norm's iteration.

        Nothing else is touched, since a load could make the candidate drop what it remembers.
        """
        theirs = self.model.state_dict()
        for name, other in self.names.items():
            initial = self.reference.state[name].reshape(theirs[other].shape).to(theirs[other])
            if not identical(theirs[other], initial):
                theirs[other].copy_(initial)

    def _call(self, inputs: Tensors) -> Tensors:
        outputs = self.reference.call(self.model, inputs)
        for output in outputs:
            if type(output) not in (Tensor, torch.nn.Parameter):
                raise _LazyOutputError(f"{type(output).__name__}, a subclass of Tensor")
        return [Tensor.detach(output) for output in outputs]

    def _call_on_copies(self, inputs: Tensors) -> Tensors:
        given = copies(inputs)
        outputs = self._call(given)
        self.reference.synchronize()
        changed = [i for i, tensor in enumerate(given) if not identical(tensor, inputs[i])]
        if changed and not self.mutation and not self.reference.mutates(inputs):
            first = changed[0]
            self.mutation = f"input {first} was changed{_worst_change(given[first], inputs[first])}"
        return outputs

    def _random_parameters(self) -> None:
        reference = self.reference
        state = randomised(reference.model, reference.state)
        parameters = [name for name, _ in reference.model.named_parameters()]
        self.journal.enter("random parameters")
        if missing := [name for name in parameters if name not in self.names]:
            self.journal.fault(f"the candidate's state_dict has nothing like {', '.join(missing)}")
        elif all(state[name] is reference.state[name] for name in state):
            self.journal.record("skipped", "the model has none")
        else:
            inputs = self._fresh()
            self._call(copies(inputs))  # an answer that is remembered now will be stale
            self._trial("random parameters", inputs, state=state)

    def _similar_inputs(self) -> None:
        seen = self._fresh()

        def call_after_seen(inputs: Tensors) -> Tensors:
            self._call(copies(seen))
            self._rewind()
            return self._call(copies(inputs))

        for number, inputs in enumerate(patched(seen, self._fresh())):
            if number:
                self.journal.checks.pop()  # the last of them speaks for all
            if not self._trial("similar inputs", inputs, True, run=call_after_seen):
                break

    def _output_kept(self) -> None:
        def is_overwritten(call: Callable[[Tensors], Tensors]) -> bool:
            outputs = call(self._fresh())
            self.reference.synchronize()
            saved = copies(outputs)
            for _ in range(_LATER_CALLS):
                call(self._fresh())
                self.reference.synchronize()
                if not all(map(identical, outputs, saved)):
                    return True
            return False

        self.journal.enter("output kept")
        on_pytorch = partial(self.reference.call, self.reference.model)
        if is_overwritten(self._call) and not is_overwritten(on_pytorch):
            self.journal.fault(
                "a later call changed the output. Is one buffer used for every call?"
            )
        else:
            self.journal.record("passed")

    def _call_on_poison(self, inputs: Tensors) -> Tensors:
        given = copies(inputs)
        # The next output may be in this one's memory: kept by the candidate, or by the allocator.
        for output in self._call(copies(inputs)):
            if output.is_floating_point():
                output.fill_(math.nan)
            del output
        self._load(self.reference.state)  # an output may be a view of a parameter
        with _empty_tensors_hold_nan():
            return self._call(given)

    def _call_at_same_address(self, inputs: Tensors) -> Tensors:
        given = copies(self.reference.inputs)
        self._call(given)
        self._rewind()
        _overwrite(given, inputs)
        return self._call(given)

    def _call_on_late_stream(self, inputs: Tensors) -> Tensors:
        """A kernel on any other stream than the current one reads the inputs before they arrive."""
        stream = torch.cuda.Stream()
        return self._call_on_stream(inputs, stream, delayed=stream)

    def _call_on_early_stream(self, inputs: Tensors) -> Tensors:
        """A kernel on the default stream writes the output after it has been read."""
        return self._call_on_stream(inputs, torch.cuda.Stream(), torch.cuda.default_stream())

    def _call_on_stream(
        self, inputs: Tensors, stream: torch.cuda.Stream, delayed: torch.cuda.Stream
    ) -> Tensors:
        given = copies(self.reference.inputs)
        torch.cuda.synchronize()
        torch.cuda.empty_cache()  # one stream's cached memory is of no use to another
        with torch.cuda.stream(stream):
            # A first call allocates and loads kernels, which may synchronise and hide the race.
            _overwrite(given, self.reference.inputs)
            torch.cuda.synchronize()
            copies(self._call(given))
            torch.cuda.synchronize()
            self._rewind()
            torch.cuda.synchronize()
            with torch.cuda.stream(delayed):
                torch.cuda._sleep(_DELAY_CYCLES)
            _overwrite(given, inputs)
            outputs = self._call(given)
            seen = copies(outputs)
            torch.cuda.synchronize()
        return seen

    def _time(self, name: str, model: Module) -> None:
        reference = self.reference
        with torch.no_grad():
            time = milliseconds(
                model,
                lambda: reference.arguments(varied(reference.inputs, signed=False)),
                reference.device,
            )
        self.journal.facts.setdefault("milliseconds", {})[name] = time

    def _time_candidate(self) -> None:
        self.journal.enter("repeated calls")
        self._time("candidate", self.model)
        if not self._trial("repeated calls", self._fresh()) and not self.journal.ok:
            del self.journal.facts["milliseconds"]

    def _time_polytap(self) -> None:
        reference, inputs = self.reference, self.reference.inputs
        self.journal.enter("pytorch's time", "warning")
        self._time("pytorch", reference.model)
        self.journal.enter("polytap's time", "warning")
        model = OnPolytap(reference.build(reference.problem.Model))
        expected = reference.expected(inputs, reference.state)
        result = compare(reference.call(model, copies(inputs)), expected, reference.tolerance)
        if result.wrong:
            self.journal.fault(result.describe(), worst=result.worst)
        elif model.used_polytap:
            self._time("polytap", model)

    def _other_size(self, name: str, axis: int) -> None:
        state = self.reference.state
        self.journal.enter(name, "warning")
        for inputs in resized(self._fresh(), axis):
            if expected := self._expected(inputs, state, may_be_invalid=True):
                break
        else:
            self.journal.record("skipped", "the reference takes no other")
            return
        self._load(state)
        try:
            outputs = self._call(copies(inputs))
        except Exception as error:
            self.journal.fault(f"{type(error).__name__}: {error}".partition("\n")[0])
        else:
            self._judge(outputs, expected, inputs, state)
        shapes = ", ".join(str(list(tensor.shape)) for tensor in inputs)
        self.journal.checks[-1]["detail"] += f", for {shapes}"


@contextlib.contextmanager
def _empty_tensors_hold_nan() -> Iterator[None]:
    """PyTorch's deterministic mode fills them, whether Python or C++ asks for them."""
    before = torch.get_deterministic_debug_mode()
    torch.set_deterministic_debug_mode("warn")
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(before)


def _overwrite(tensors: Sequence[Tensor], values: Sequence[Tensor]) -> None:
    for tensor, value in zip(tensors, values, strict=True):
        tensor.data.copy_(value)  # through .data, so that not even the version counter changes


def _form(tensor: Tensor, dtype: torch.dtype) -> str:
    return f"{str(dtype).removeprefix('torch.')} {list(tensor.shape)} on {tensor.device}"


def _worst_change(after: Tensor, before: Tensor) -> str:
    worst = compare([after], [before], 0).worst if after.shape == before.shape else None
    return f", at {worst['index']} from {worst['expected']} to {worst['got']}" if worst else ""
