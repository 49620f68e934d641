"""Scored experiences, the pool that shares them, and builders that put them in a prompt."""

from tidemill.context._builders import BaseContextBuilder, ChatContextBuilder, SimpleContextBuilder
from tidemill.context._experience import (
    EXP_TEMPLATE,
    Experience,
    ExperienceFormatter,
    Metric,
    Score,
)
from tidemill.context._pool import ExperiencePool
from tidemill.context._scorer import ModelScorer, Scorer

__all__ = [
    "EXP_TEMPLATE",
    "BaseContextBuilder",
    "ChatContextBuilder",
    "Experience",
    "ExperienceFormatter",
    "ExperiencePool",
    "Metric",
    "ModelScorer",
    "Score",
    "Scorer",
    "SimpleContextBuilder",
]
