"""Restarts: one protocol runs another for a limited time."""

from mmab_env.engine import MacroActions


def run_for_rounds(protocol: MacroActions[None], rounds: int) -> MacroActions[None]:
    """Play the macro-actions of `protocol`, and abandon it after exactly `rounds` rounds.

    Args:
        protocol: A new generator, such as `agent.play()`, that does not end by itself.
        rounds: The length of the step.
    """
    action = next(protocol)
    while True:
        outcome = yield action._replace(rounds=min(action.rounds, rounds))
        rounds -= outcome.rounds
        if not rounds:
            return
        action = protocol.send(outcome)
