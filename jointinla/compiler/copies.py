"""Resolve each copy to what it copies and to the factor that scales it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter

from jointinla.compiler.hyper import Setting, read_copy_setting
from jointinla.errors import suggest
from jointinla.formula.latent import Copy, FieldTerm, RandomTerm
from jointinla.formula.submodels import SubModel
from jointinla.formula.syntax import Node
from jointinla.model.domains import Domain
from jointinla.model.parameters import Parameter

Target = tuple[str, RandomTerm | FieldTerm | None]  # a sub-model's latent term, or with None its fixed terms
Named = RandomTerm | FieldTerm | Copy
MOST_PATHS, MOST_CHAINED = 1_000, 20


@dataclass(frozen=True, eq=False)
class Scale:
    """The factor on a copy. With `by`, there is one for each level."""

    parameter: Parameter
    setting: Setting
    by: Node | None
    copy: Copy
    level: str = ""  # of `by`, in brackets


@dataclass(frozen=True, eq=False)
class Link:
    copy: Copy
    target: Target  # (name, None) stands for the whole sub-model
    scales: tuple[Scale, ...]  # more than one for a copy of a copy


class Links:
    def __init__(self, submodels: Mapping[str, SubModel]) -> None:
        self._submodels = submodels
        self._named: dict[str, list[tuple[str, Named]]] = {}
        for submodel in submodels.values():
            terms: list[Named] = [*submodel.random, *submodel.fields, *submodel.copies]
            for term in terms:
                if term.name is not None:
                    others = self._named.setdefault(term.name, [])
                    if term.name in submodels or any(other.node is not term.node for _, other in others):
                        raise term.node.error(f"The name {term.name!r} is already taken.")
                    others.append((submodel.name, term))
        self.of = {name: [self._link(name, copy, ()) for copy in sub.copies] for name, sub in submodels.items()}
        for links in self.of.values():
            seen = set()
            for link in links:
                copy = link.copy
                if copy.term is None and not isinstance(copy.scaled, str):
                    if (key := (copy.source, copy.what, copy.lag, copy.by is None)) in seen:
                        raise copy.node.error("This copy repeats an earlier one.")
                    seen.add(key)

    def order(self) -> list[str]:
        """The sub-models, each after those that it copies."""
        needs = {name: [k.target[0] for k in links if k.copy.term is None] for name, links in self.of.items()}
        try:
            order = list(TopologicalSorter(needs).static_order())
        except CycleError as error:
            cycle = error.args[1][::-1]
            link = next(link for link in self.of[cycle[0]] if link.target == (cycle[1], None))
            raise link.copy.node.error(f"The copies form a cycle: {' copies '.join(cycle)}. Remove one.") from None
        paths: dict[str, int] = {}
        depths: dict[str, int] = {}
        for name in order:
            depths[name] = max((1 + depths[source] for source in needs[name]), default=0)
            _check_chain(depths[name], self._submodels[name].response)
            paths[name] = 1 + sum(paths[source] for source in needs[name])
            if paths[name] > MOST_PATHS:
                raise self._submodels[name].response.error(f"This has over {MOST_PATHS:,} copies and copies of copies.")
        return order

    def _link(self, outcome: str, copy: Copy, trail: tuple[Copy, ...]) -> Link:
        _check_chain(1 + len(trail), copy.node)
        own = self._scales(outcome, copy, ())
        if copy.source in self._submodels:
            if copy.term is not None:
                raise copy.node.error(f'A copy of a sub-model takes no index: f(copy="{copy.source}", scaled=...).')
            return Link(copy, (copy.source, None), own)
        owner, source = self._find(copy.source, outcome, copy, [*self._submodels])
        if copy.term is None:
            raise copy.node.error(
                f'{copy.source!r} is a term, so its copy needs an index: f(id, copy="{copy.source}").'
            )
        if not isinstance(source, Copy):
            return _to_term(copy, (owner, source), own)
        if source in (copy, *trail):
            raise copy.node.error("The copies form a cycle. Remove one.")
        if source.term is None or source.by is not None:
            raise copy.node.error(f"{copy.source!r} copies a sub-model or has by=, so it cannot be copied by index.")
        inner = self._link(owner, source, (copy, *trail))
        return _to_term(copy, inner.target, own + inner.scales)

    def _scales(self, outcome: str, copy: Copy, trail: tuple[Copy, ...]) -> tuple[Scale, ...]:
        _check_chain(len(trail), copy.node)
        if copy.same_as is not None:
            owner, other = self._find(copy.same_as, outcome, copy, [])
            if not isinstance(other, Copy) or other in (copy, *trail):
                raise copy.node.error("same.as= must name another copy.")
            if copy.by or copy.within or set(copy.hyper) - {"fixed"} or copy.scaled not in (None, True):
                raise copy.node.error(f"With same.as=, the factor and its prior are set on {copy.same_as!r} alone.")
            return self._scales(owner, other, (copy, *trail))
        self._require_source(copy)
        setting = read_copy_setting(copy)
        if setting.fixed and copy.within:
            raise copy.node.error("range= bounds an estimated factor, so it needs scaled=True.")
        if setting.fixed and setting.initial == 1:
            if copy.by is not None:
                raise copy.by.error("by= gives an estimated factor for each level, so it needs scaled=True.")
            return ()
        details = [copy.what] * (copy.what != "value") + [f"lag={copy.lag:.12g}"] * bool(copy.lag)
        term = ",".join([copy.source, *details])
        label = f"scale({copy.scaled})" if isinstance(copy.scaled, str) else f"scale({outcome}~{term})"
        within = Domain(*copy.within) if copy.within else None
        return (Scale(Parameter(label, "scale", outcome, term, within), setting, copy.by, copy),)

    def _require_source(self, copy: Copy) -> None:
        if copy.source not in self._submodels and copy.source not in self._named:
            known = [*self._submodels, *self._named]
            raise copy.node.error(f"No sub-model or term is named {copy.source!r}. {suggest(copy.source, known)}")

    def _find(self, name: str, outcome: str, copy: Copy, others: list[str]) -> tuple[str, Named]:
        if name not in self._named:
            raise copy.node.error(f"No term is named {name!r}. {suggest(name, [*self._named, *others])}")
        found = [pair for pair in self._named[name] if pair[0] == outcome] or self._named[name]
        if len(found) > 1:
            raise copy.node.error(f"{name!r} stands for several terms, through c() or nesting. Write them apart.")
        return found[0]


def _to_term(copy: Copy, target: Target, scales: tuple[Scale, ...]) -> Link:
    assert copy.term is not None and copy.axes is not None
    if isinstance(target[1], RandomTerm) and (any(copy.axes[1:]) or not copy.term.index.columns):
        raise copy.node.error("A copy of random effects takes a grouping column, and no group= or replicate=.")
    return Link(copy, target, scales)


def _check_chain(length: int, node: Node) -> None:
    if length > MOST_CHAINED:
        raise node.error(f"A chain of copies of copies can be at most {MOST_CHAINED} long.")


def for_level(scale: Scale, level: str) -> Scale:
    parameter = scale.parameter
    label, term = f"{parameter.label}[{level}]", f"{parameter.term}[{level}]"
    return replace(scale, parameter=replace(parameter, label=label, term=term), by=None, level=f"[{level}]")
