"""What a model gives exactly: values, projections, their guarantees, and policy iteration."""

from .projection import Projection, project

__all__ = ["Projection", "project"]
