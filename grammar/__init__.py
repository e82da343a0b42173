"""The grammar of formulas, `r.lark`."""
