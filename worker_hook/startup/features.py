"""The one list of the hook's features and front ends. `runtime/registry.py` says what each field means."""

from __future__ import annotations

from .. import CANNOT_SAVE
from ..runtime.registry import Feature, features

features["terminal"] = Feature(
    sessions={"terminal": "frontends.terminal.opening:attach", "observe": "frontends.terminal.opening:observe"}
)
features["editor"] = Feature(
    sessions={"editor": "frontends.editor.opening:attach"},
    armed_kind="frontends.editor.armed_editors:ArmedEditors",
)
features["breakpoints"] = Feature(armed_kind="features.breakpoints.armed_breakpoints:ArmedBreakpoints")
features["diff"] = Feature(operations="features.diff.answers")
features["memory"] = Feature(
    operations="features.memory.answers",
    commands={"memory": "features.memory.answers:table"},
    explains_errors="features.memory.at_error:explain",
    periodic="features.memory.limit_watch:look",
)
features["nan"] = Feature(armed_kind="features.nan.armed_checks:ArmedChecks")
features["profile"] = Feature(operations="features.profile.answers")
features["rescue"] = Feature(
    operations="features.rescue.answers",
    events={"may_have_missed_a_command": "features.rescue.reload.missed:catch_up"},
    armed_kind="features.rescue.reload.listing:ListedReloads",
)
features["snapshots"] = Feature(
    operations="features.snapshots.answers",
    events={
        "driver_connected": "features.snapshots.good_end:answer_for_ray_job",
        "error_escaped": "features.snapshots.triggers:at_failure",
        "hang_reported": "features.snapshots.triggers:at_hang",
        "limit_nears": "features.snapshots.before_limit:save",
        "pause_unattended": "features.snapshots.triggers:at_unattended_pause",
        "post_mortem_started": "features.snapshots.triggers:at_post_mortem",
    },
    on_fault=CANNOT_SAVE,
)
features["stuck"] = Feature(operations="features.stuck.answers")
features["time_limit"] = Feature(periodic="features.time_limit.watch:look")
features["ended"] = Feature(events={"error_escaped": "features.ended.killed_ranks:note"})
# This comes last, since a snapshot matters more than an alert, and the job may be ended at any moment.
features["alerts"] = Feature(
    events={
        event: f"features.alerts.listeners:on_{event}"
        for event in ("error_escaped", "failure_saved", "hang_reported", "limit_nears", "pause_unattended")
    },
    on_fault="cannot send an alert",
)
