"""The torch.library operators of a function: their kernels, fake kernels and autograd."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from tensorpod import _flat
from tensorpod._allocation import allocate, allocate_field, fit
from tensorpod._check import Check
from tensorpod._errors import ValidationError
from tensorpod._native import Native
from tensorpod._spec import Field, Spec, Values, Variable, tensors

_KEY = torch.DispatchKey
_AFTER_AUTOGRAD = torch._C._after_autograd_keyset
_BACKENDS = {torch._C.DispatchKeySet(key).raw_repr() for key in (_KEY.CPU, _KEY.CUDA)}


class Signature:
    def __init__(
        self,
        native: Native,
        spec: Spec,
        device: str,
        writes: tuple[str, ...],
        grad: tuple[str, ...],
    ) -> None:
        self.native = native
        self.spec = spec
        self.device = device
        self.writes = writes
        self.grad = grad
        self.arguments = tuple(field for field in spec.fields if not field.result)
        self.results = tuple(field for field in spec.fields if field.result)
        self.parts = _flat.plan(self.arguments, writes)
        self.differentiable = [i for i, field in enumerate(self.results) if _may_be_float(field)]

    def operator_name(self, suffix: str = "") -> str:
        return f"tensorpod_{self.native.module}::{self.spec.name}{suffix}_{self.spec.fingerprint}"

    def unflatten(
        self, given: Iterable[Any], numbers: Iterable[Any], written: Iterable[Any], real: bool
    ) -> Values:
        reader = _flat.Unflatten(iter(given), iter(written), iter(numbers), real)
        values = reader.values(self.arguments, self.parts)
        return {field.name: value for field, value in zip(self.arguments, values, strict=True)}

    def grad_inputs(self, values: Values) -> list[tuple[Field, list[Any]]]:
        """For each path under `grad`, its field and tensors."""
        found = []
        for path in self.grad:
            *outer, name = path.split(".")
            spec, holder = self.spec, values
            for step in outer:
                spec = spec.by_name[step].type._spec
                holder = {} if holder.get(step) is None else spec.values(holder[step])
            field = spec.by_name[name]
            found.append((field, list(field.members(holder.get(name)))))
        return found


def _may_be_float(field: Field) -> bool:
    dtypes = field.type.dtypes if isinstance(field.type, Variable) else (field.type,)
    return any(dtype.is_floating_point or dtype.is_complex for dtype in dtypes)


_operators: dict[str, "_Operator"] = {}


def define(signature: Signature) -> Any:
    """The operator. Loading the same function again points it at the newer kernels."""
    name = signature.operator_name()
    if name not in _operators:
        _operators[name] = _Operator(signature)
    _operators[name].signature = signature
    return _operators[name].forward


class _Operator:
    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        self._library = torch.library.Library(f"tensorpod_{signature.native.module}", "FRAGMENT")
        written = ", Tensor(a!)[] written" * bool(signature.writes)
        results = ", ".join(["Tensor"] * len(signature.results))
        self.forward = self._define(
            "", f"{written}) -> ({results})", self._run, self._fake, self._autograd
        )
        if signature.grad:
            self.backward = self._define(
                "_backward",
                ") -> Tensor[]",
                self._run_backward,
                self._fake_backward,
                self._autograd_backward,
            )

    def _define(self, suffix: str, schema_end: str, kernel: Any, fake: Any, autograd: Any) -> Any:
        namespace, _, name = self.signature.operator_name(suffix).partition("::")
        library = self._library
        tags = (torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides)
        library.define(f"{name}(Tensor[] tensors, SymInt[] numbers{schema_end}", tags=tags)
        for key in ("CompositeExplicitAutograd", "NestedTensorCPU", "NestedTensorCUDA"):
            library.impl(name, kernel, key)
        # By default torch would resolve these with a silent copy. The kernel refuses them by name.
        for key in ("Conjugate", "Negative", "ZeroTensor"):
            library.impl(name, torch.library.fallthrough_kernel, key)
        library.impl(name, autograd, "Autograd", with_keyset=True)
        torch.library.register_fake(f"{namespace}::{name}", fake, lib=library)
        return getattr(getattr(torch.ops, namespace), name).default

    def _run(self, given: list[Tensor], numbers: list[int], written: Sequence[Tensor] = ()) -> Any:
        signature = self.signature
        values = signature.unflatten(given, numbers, written, real=True)
        return signature.native.entry(signature.operator_name()).kernel(*values.values())

    def _fake(self, given: list[Tensor], numbers: list[int], written: Sequence[Tensor] = ()) -> Any:
        signature, check = self.signature, Check(traced=True)
        values = signature.unflatten(given, numbers, written, real=False)
        scope = check.struct(signature.spec, values, signature.spec.name)
        host = "meta" if any(tensor.is_meta for tensor in (*given, *written)) else "cpu"
        device = check.device[0] if check.device else "cuda" if signature.device == "cuda" else host
        results = [
            allocate_field(
                scope, field, check.chosen(field), host if field.device == "cpu" else device
            )
            for field in signature.results
        ]
        return results[0] if len(results) == 1 else tuple(results) or None

    def _autograd(self, keys: Any, given: list[Tensor], numbers: list[int], *written: Any) -> Any:
        inputs = given + written[0] if written else given
        if forward_ad._current_level >= 0:
            self._refuse_tangents(given, numbers, *written)
        if not (torch.is_grad_enabled() and torch._C._any_requires_grad(inputs)):
            return _below_autograd(self.forward, self._run, keys, given, numbers, *written)
        # Unflattening positions, not tensors, tells which places are under `grad`.
        places = self.signature.unflatten(
            range(len(given)), numbers, range(len(given), len(inputs)), False
        )
        targets = [members for _, members in self.signature.grad_inputs(places)]
        allowed = {place for members in targets for place in members}
        for place, tensor in enumerate(inputs):
            if tensor.requires_grad and place not in allowed:
                raise ValidationError(
                    f"{self._path(places, place)}: requires grad, but is not under 'grad' in the "
                    "schema, so its gradient would be lost; call detach() or use torch.no_grad()"
                )
        return _Forward.apply((self, keys, numbers, targets), *given)

    def _path(self, places: Values, place: int) -> str:
        spec = self.signature.spec
        found = tensors(spec, places, f"{spec.name}.")
        return next((path for path, _, position in found if position == place), spec.name)

    def _refuse_tangents(
        self, given: list[Tensor], numbers: list[int], written: Sequence[Tensor] = ()
    ) -> None:
        inputs = [*given, *written]
        for place, tensor in enumerate(inputs):
            if forward_ad.unpack_dual(tensor).tangent is not None:
                places = self.signature.unflatten(
                    range(len(given)), numbers, range(len(given), len(inputs)), False
                )
                raise ValidationError(
                    f"{self._path(places, place)}: has a tangent, and forward-mode autograd is not supported"
                )

    # The backward operator takes the forward one's tensors, the results and their gradients; and
    # the forward one's numbers, and whether each gradient is needed.

    def _run_backward(self, given: list[Tensor], numbers: list[int]) -> list[Tensor]:
        signature = self.signature
        rest, needed = iter(given), iter(numbers)
        values = signature.unflatten(rest, needed, (), real=True)
        results = [next(rest) for _ in signature.results]
        incoming = [fit(signature.results[i], _dense(next(rest))) for i in signature.differentiable]
        kernel = signature.native.entry(signature.operator_name("_backward")).kernel
        gradients = kernel(*values.values(), *results, *incoming, *map(bool, needed))
        return list(_members([gradients] if len(signature.grad) == 1 else gradients))

    def _fake_backward(self, given: list[Tensor], numbers: list[int]) -> list[Tensor]:
        inputs = self.signature.grad_inputs(
            self.signature.unflatten(given, numbers, (), real=False)
        )
        return [
            allocate(field, x.shape, x.dtype, x.device)
            for field, members in inputs
            for x in members
        ]

    def _autograd_backward(self, keys: Any, given: list[Tensor], numbers: list[int]) -> Any:
        if forward_ad._current_level >= 0:
            self._refuse_tangents(given, numbers)
        if torch.is_grad_enabled() and torch._C._any_requires_grad(given):
            return list(_Backward.apply((self, keys, numbers), *given))
        return _below_autograd(self.backward, self._run_backward, keys, given, numbers)


def _dense(gradient: Tensor) -> Tensor:
    return gradient.clone() if gradient._is_zerotensor() else gradient.to_dense()


def _members(gradients: Iterable[Any]) -> Iterator[Tensor]:
    for gradient in gradients:
        yield from gradient if isinstance(gradient, tuple) else [gradient] * (gradient is not None)


def _below_autograd(operator: Any, kernel: Any, keys: Any, *arguments: Any) -> Any:
    rest = keys & _AFTER_AUTOGRAD
    if rest.raw_repr() in _BACKENDS:  # The dispatcher would only convert all arguments twice.
        return kernel(*arguments)
    with torch._C._AutoDispatchBelowAutograd():
        return operator.redispatch(rest, *arguments)


class _Forward(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: tuple[Any, ...], *given: Tensor) -> Any:
        ctx.operator, keys, ctx.numbers, ctx.targets = call
        output = _below_autograd(
            ctx.operator.forward, ctx.operator._run, keys, list(given), ctx.numbers
        )
        ctx.save_for_backward(*given, *(output if isinstance(output, tuple) else (output,)))
        return output

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor) -> tuple[Tensor | None, ...]:
        wanted = ctx.needs_input_grad[1:]
        needed = [int(any(wanted[place] for place in members)) for members in ctx.targets]
        given = [*ctx.saved_tensors, *(incoming[i] for i in ctx.operator.signature.differentiable)]
        computed = ctx.operator.backward(given, [*ctx.numbers, *needed])
        places = (place for members in ctx.targets for place in members)
        gradients = dict(zip(places, computed, strict=True))
        return None, *(
            gradients[place] if is_wanted else None for place, is_wanted in enumerate(wanted)
        )


class _Backward(torch.autograd.Function):
    """Lets create_graph=True pass, and raises only if this part of the graph is used."""

    @staticmethod
    def forward(ctx: Any, call: tuple[Any, ...], *given: Tensor) -> tuple[Tensor, ...]:
        operator, keys, numbers = call
        ctx.function = operator.signature.spec.name
        return tuple(
            _below_autograd(operator.backward, operator._run_backward, keys, list(given), numbers)
        )

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor) -> Any:
        raise RuntimeError(f"{ctx.function}: double backward is not supported")
