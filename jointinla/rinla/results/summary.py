"""The printed summary, laid out as R-INLA's."""

import html
from typing import TYPE_CHECKING

import pandas as pd

from jointinla.results.fit import number
from jointinla.rinla.results.named import Named

if TYPE_CHECKING:
    from jointinla.rinla.results.result import Result

_DIC = {
    "dic": "Deviance Information Criterion (DIC)",
    "p.eff": "Effective number of parameters",
}
_WAIC = {"waic": "Watanabe-Akaike information criterion (WAIC)", "p.eff": "Effective number of parameters"}


class Summary(Named):
    """It shows the criteria that `control.compute` asked for."""

    def __init__(self, result: Result) -> None:
        fields = {
            "cpu.used": "cpu.used",
            "fixed": "summary.fixed",
            "lincomb.derived": "summary.lincomb.derived",
            "random.model": "model.random",
            "hyperpar": "summary.hyperpar",
        } | {name: name for name in ("dic", "waic", "cpo", "mlik")}
        super().__init__("The summary", list(fields), lambda j: result[list(fields.values())[j]])
        self._result = result

    def __repr__(self) -> str:
        return "\n\n".join(
            "\n".join(filter(None, [title, own if isinstance(own, str) else own.to_string(float_format=number)]))
            for title, own in self._sections()
        )

    def _repr_html_(self) -> str:
        return "".join(
            f"<h4>{title}</h4>" * bool(title)
            + (f"<pre>{html.escape(own)}</pre>" if isinstance(own, str) else own.to_html(float_format=number))
            for title, own in self._sections()
        )

    def _sections(self) -> list[tuple[str, str | pd.DataFrame]]:
        result, asked = self._result, self._result.plan.compute
        models = pd.DataFrame({"Model": result.model_random}, list(result.plan.terms)).rename_axis(columns="Name")
        times = ", ".join(f"{stage} = {seconds:.3g}" for stage, seconds in result.cpu_used.dropna().items())
        sections: list[tuple[str, str | pd.DataFrame]] = [
            ("Time used:", f"    {times}"),
            ("Fixed effects:", _shown(result.summary_fixed)),
            ("Linear combinations (derived):", _shown(result.summary_lincomb_derived)),
            ("Random effects:", models),
            ("Model hyperparameters:", result.summary_hyperpar),
            *(("", _lines(result[name], own)) for name, own in (("dic", _DIC), ("waic", _WAIC)) if asked.get(name)),
            ("", f"Marginal log-Likelihood: {result.mlik.integration:.2f}"),
            ("", "CPO, PIT is computed" if asked.get("cpo") else ""),
            ("Diagnosis:", "\n".join([*result.plan.compiled.notes, repr(result.fit.diagnostics)])),
        ]
        return [(title, own) for title, own in sections if len(own)]


def _shown(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(kld=table["kld"].map("{:.3f}".format))


def _lines(criterion: Named, titles: dict[str, str]) -> str:
    return "\n".join(f"{title + ' ':.<50}: {criterion[name]:.2f}" for name, title in titles.items())
