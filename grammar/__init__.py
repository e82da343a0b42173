"""The grammar of formulas, `r.lark`, and what `script.lark` adds to it for whole scripts."""
