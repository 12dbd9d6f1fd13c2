"""Which model a session uses: the one chosen with /model, or else the project's, or else the agent's own."""

from config.settings import Project
from storage.tables import Session
from storage.values import ModelChoice


def default_of(project: Project, agents_own: ModelChoice) -> ModelChoice:
    """The agent's own effort was chosen for its own model, and another model may not have that effort."""
    if project.model in (None, agents_own.model):
        return ModelChoice(agents_own.model, project.effort or agents_own.effort)
    return ModelChoice(project.model, project.effort)


def in_use(session: Session, default: ModelChoice) -> ModelChoice:
    return ModelChoice(session.model, session.effort) if session.model else default
