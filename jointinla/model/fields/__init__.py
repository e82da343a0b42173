"""Latent fields: Gaussian terms whose nodes depend on their neighbours in time or space."""

from jointinla.model.fields.field import Field
from jointinla.model.fields.intrinsic import Scaled, besag, generic, random_walk, seasonal
from jointinla.model.fields.margin import Margin
from jointinla.model.fields.mixing import PHI, PCMixing
from jointinla.model.fields.structures import AR1, BYM, BYM2, Correlated, Exchangeable, Structure

__all__ = [
    "AR1",
    "BYM",
    "BYM2",
    "PHI",
    "Correlated",
    "Exchangeable",
    "Field",
    "Margin",
    "PCMixing",
    "Scaled",
    "Structure",
    "besag",
    "generic",
    "random_walk",
    "seasonal",
]
