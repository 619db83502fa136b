"""The life of a pause. Every change of state goes through this table."""

from enum import Enum


class State(Enum):
    RUNNING = "running"
    PAUSED = "paused"  # Stopped, with nobody attached: the only state in which the time-out runs.
    ATTACHED = "attached"
    FOLLOWED = "followed"  # Running, while a client waits for the next stop.
    ENDED = "ended"

    @property
    def shown(self) -> str:
        return "running" if self is State.FOLLOWED else str(self.value)


class Event(Enum):
    STOP = "stop"
    RESUME = "resume"
    ATTACH = "attach"
    DETACH = "detach"
    END = "end"


TRANSITIONS = {
    (State.RUNNING, Event.STOP): State.PAUSED,
    (State.RUNNING, Event.ATTACH): State.FOLLOWED,
    (State.PAUSED, Event.ATTACH): State.ATTACHED,
    (State.PAUSED, Event.RESUME): State.RUNNING,
    (State.ATTACHED, Event.DETACH): State.PAUSED,
    (State.ATTACHED, Event.RESUME): State.FOLLOWED,
    (State.FOLLOWED, Event.STOP): State.ATTACHED,
    (State.FOLLOWED, Event.DETACH): State.RUNNING,
    **{(state, Event.END): State.ENDED for state in State},
}


def advance(state: State, event: Event) -> State:
    if (state, event) not in TRANSITIONS:
        raise ValueError(f"a pause that is {state.value} cannot {event.value}")
    return TRANSITIONS[state, event]
