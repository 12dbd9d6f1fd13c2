"""The parts of the core that talk to an agent, wired together for one agent. Each agent has its own set."""

from collections.abc import Coroutine, Mapping
from functools import partial

from config.live import LiveConfig
from core import retry
from core.agents.base import Agent
from core.commands.deferred_worker import DeferredWorker
from core.continuation.worker import ContinuationWorker
from core.evidence import Sources
from core.forks.worker import ForkWorker
from core.goals.check import Checker
from core.provider.worker import ProviderWorker
from core.questions import asides
from core.questions.worker import QuestionWorker
from core.readback.reader import Reader
from core.requests.downloads import Downloads
from core.requests.source_check import SourceCheck
from core.runtime.files import RuntimeFiles
from core.runtime.manager import RuntimeManager
from core.runtime.supervisor import Supervisor
from core.runtime.witness import Spool
from core.sandbox.repository.guard import Guard
from core.sandbox.sandboxes import Sandboxes
from core.stops.worker import StopWorker
from core.terminals.worker import look_at
from core.traces.tracer import SWEEP_SECONDS, Tracer
from core.turns.agent_events import AgentEvents
from core.turns.extras import Extras
from core.turns.follower import Follower
from core.turns.preparation import Preparation
from core.turns.runner import Runner
from core.turns.set_up import SetUps
from core.turns.watchdog import Watchdog
from storage.db.database import Database


class AgentWorkers:
    def __init__(
        self,
        db: Database,
        config: LiveConfig,
        name: str,
        agents: Mapping[str, Agent],
        runtimes: Mapping[str, RuntimeManager],
        sources: Sources,
        guard: Guard,
        downloads: Downloads,
    ) -> None:
        """`runtimes` must have those of all agents by the time that a step runs."""
        agent, files = agents[name], RuntimeFiles(config.settings.data_dir, name)
        spool, sandboxes = Spool(db, agent, files.spool), Sandboxes.of(config, name, agents, db)
        self._db, self._name = db, name
        self.questions = QuestionWorker(db, config, spool, sandboxes)
        self.tracer = tracer = Tracer(db, config, agent, spool)
        events_of = partial(AgentEvents, db, sandboxes, self.questions, tracer)
        self.runtime = runtime = RuntimeManager(db, config, name, agent, spool, events_of)
        self.continuations = ContinuationWorker(db, config, runtime, Reader(db, agent, spool, tracer), sources)
        preparation = Preparation(db, config, runtime, sandboxes, guard, tracer)
        follower = Follower(db, config, runtime, guard, tracer, Extras(db, sandboxes))
        checks = SourceCheck(db, config, sources), Checker(db, config, sandboxes, guard)
        capacity = config.settings.agents[name].max_turns
        self.set_ups = SetUps(db, config, preparation, sandboxes, guard)
        self.runner = Runner(
            db, runtime, downloads, self.set_ups, preparation, follower, self.continuations, *checks, capacity
        )
        self.watchdog = Watchdog(db, config, runtime)
        self.stops = StopWorker(db, config, runtime)
        self.deferred = DeferredWorker(db, config, runtime, sandboxes, runtimes, sources)
        self.forks = ForkWorker(db, config, runtime, sandboxes)
        self.deliver_aside = partial(asides.deliver, db, runtime)
        self.look_at_terminal = partial(look_at, db, runtime)
        self._provider = ProviderWorker(db, config, name)
        self._supervisor = Supervisor(db, config, runtime, sandboxes)

    def chores(self) -> list[Coroutine[None, None, None]]:
        return [
            retry.repeat(self._db, "provider", self._provider.round, key=self._name),
            retry.repeat(self._db, "traces", self.tracer.sweep, SWEEP_SECONDS, key=self._name),
            self._supervisor.run(),
        ]
