"""A proposal is a plan or a review in typed form. It has a card, and can become one request."""

from dataclasses import replace
from pathlib import Path

from core.commands import deferred
from core.forks import actions as fork_actions
from core.replies import notify
from core.requests import completion, schedule
from storage import notice_types
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Tx
from storage.queries import deferred_commands, forks, requests, sessions
from storage.states import ClickResult, ForkOutcome, Purpose, Reason, State
from storage.tables import DeferredCommand, Proposal, Request
from storage.values import Basis, Origin, RequestContent, Usage


def converted(tx: Tx, fork_id: str, result: dict[str, object], used: Usage, fingerprint: str | None) -> None:
    """Store and show the result of a conversion. `fingerprint` describes the workspace as it is now."""
    if not (fork := fork_actions.conclude(tx, fork_id, ForkOutcome.CONVERTED, used)):
        return
    request = tx.get_one(Request, fork.request_id)
    first, *_ = requests.spent_turns(tx, request.id)
    stale = first.fingerprint not in (None, fingerprint)
    proposal = Proposal(
        request_id=request.id,
        purpose=fork.purpose,
        content_id=journal.keep(tx, RecordKind.PROPOSED, request.id, result, purpose=fork.purpose),
        folder=first.folder,
        fingerprint=None if stale else first.fingerprint,
        stale=stale,
    )
    _show(tx, tx.insert(proposal))
    completion.end_if_answered(tx, request)


def not_converted(tx: Tx, fork_id: str, why: ForkOutcome, used: Usage | None = None, detail: str = "") -> None:
    if fork := fork_actions.conclude(tx, fork_id, why, used, detail):
        request = tx.get_one(Request, fork.request_id)
        notify.tell(tx, request, notice_types.NotConverted(why, fork.purpose))
        completion.end_if_answered(tx, request)


def watched(tx: Tx, near: str) -> set[str]:
    """Return the folders, in or around this one, of the reviews that are not yet marked as out of date."""
    return {
        proposal.folder
        for proposal in forks.watched_reviews(tx)
        if schedule.overlaps(Path(near), [Path(proposal.folder)])
    }


def is_watched(tx: Tx, request_id: str) -> bool:
    proposal = tx.get(Proposal, request_id)
    return bool(proposal and proposal.fingerprint is not None)


def folder_of(tx: Tx, request_id: str) -> str:
    return tx.get_one(Proposal, request_id).folder


def compare(tx: Tx, folder: str, fingerprint: str) -> None:
    for proposal in (it for it in forks.watched_reviews(tx) if it.folder == folder and it.fingerprint != fingerprint):
        proposal.stale, proposal.fingerprint = True, None
        journal.record(tx, RecordKind.REVIEW_OUTDATED, proposal.request_id)
        _show(tx, proposal)


def take_up(tx: Tx, click: Origin, parent: Request, anyway: bool) -> ClickResult:
    """Make the request for a click on Run or Fix, unless it has been made before."""
    proposal, result = tx.get(Proposal, parent.id), forks.proposal_of(tx, parent.id)
    if not proposal or not result or _taken(tx, proposal) or requests.recalled(tx, parent.source_id):
        return ClickResult.STALE
    if proposal.stale and not anyway:
        return ClickResult.CHANGED_SINCE
    asked = requests.content_of(tx, parent)
    content = RequestContent(asked.text, asked.canonical, basis=Basis(proposal.purpose, result))
    tries = len(_runs(tx, proposal))
    requests.create(
        tx,
        replace(click, message_id=f"{_first_run(proposal)}{tries + 1 if tries else ''}"),
        parent.session_id,
        content,
        parent,
    )
    proposal.fingerprint = None
    _show(tx, proposal)
    return ClickResult.DONE


def offer_again(tx: Tx, child: Request) -> None:
    """Give the parent's card its button back, because the request that was made from it has failed to start."""
    if child.parent_id and (proposal := tx.get(Proposal, child.parent_id)):
        _show(tx, proposal)


def close_unstarted(tx: Tx, child: Request, reason: Reason) -> None:
    """Have the parent's card say that its button started nothing, because its message was taken back."""
    if child.parent_id and (proposal := tx.get(Proposal, child.parent_id)):
        _show(tx, proposal, reason)


def fix(tx: Tx, command: DeferredCommand, request_id: str) -> None:
    """Act on a click on Fix, now that the workspace has been compared with the reviewed one."""
    if not deferred_commands.due(tx, command.id):
        return
    open_ = sessions.get(tx, command.target or 0).closed_at is None
    click, review = deferred_commands.origin_of(command), tx.get_one(Request, request_id)
    response = take_up(tx, click, review, anyway=False) if open_ else ClickResult.STALE
    deferred.close(tx, command, None if response is ClickResult.DONE else notice_types.Response(response))


def _runs(tx: Tx, proposal: Proposal) -> list[Request]:
    children = requests.children(tx, proposal.request_id)
    return [child for child in children if child.id.startswith(_first_run(proposal))]


def _first_run(proposal: Proposal) -> str:
    return f"{proposal.request_id}+{'run' if proposal.purpose is Purpose.PLAN else 'fix'}"


def _taken(tx: Tx, proposal: Proposal) -> bool:
    """A request that failed before it had a turn does not count."""
    return any(run.state is not State.FAILED or requests.spent_turns(tx, run.id) for run in _runs(tx, proposal))


def _show(tx: Tx, proposal: Proposal, not_started: Reason | None = None) -> None:
    if (result := journal.content(tx, proposal.content_id)) is None:
        return
    notify.overtake(tx, card := f"proposal/{proposal.request_id}")
    body = notice_types.Proposal(proposal.purpose, result, proposal.stale, _taken(tx, proposal), not_started)
    notify.tell(tx, tx.get_one(Request, proposal.request_id), body, card=card)
