"""Which model a session uses: the one chosen with /model, or else the project's, or else the agent's own."""

from config.settings import Project
from storage.tables import Session
from storage.values import ModelChoice


def default_of(session: Session, project: Project, agents_own: ModelChoice) -> ModelChoice:
    if session.agent != project.agent:  # The project has changed over, and its model is one of the other agent's.
        return agents_own
    if project.model in (None, agents_own.model):  # Another model may not have the effort that was chosen for this one.
        return ModelChoice(agents_own.model, project.effort or agents_own.effort)
    return ModelChoice(project.model, project.effort)


def in_use(session: Session, default: ModelChoice) -> ModelChoice:
    return ModelChoice(session.model, session.effort) if session.model else default
