"""Layouts, tile partitions and the register and LDS budget, as pure functions of a solution."""

from subtile.geometry.description import describe
from subtile.geometry.infeasible import Infeasible
from subtile.geometry.planner import AnyPlan, Plan, plan

__all__ = ["AnyPlan", "Infeasible", "Plan", "describe", "plan"]
