"""What the gateway tells an editor that raydbg can do."""

from ....protocol import dap

CAPABILITIES = {
    "supportsConfigurationDoneRequest": True,
    "supportsConditionalBreakpoints": True,
    "supportsHitConditionalBreakpoints": True,
    "supportsFunctionBreakpoints": True,
    "supportsLogPoints": True,
    "supportsEvaluateForHovers": True,
    "supportsSetVariable": True,
    "supportsSetExpression": True,
    "supportsCompletionsRequest": True,
    "supportsExceptionInfoRequest": True,
    "supportsDelayedStackTraceLoading": True,
    "supportsValueFormattingOptions": True,
    "supportsClipboardContext": True,
    "supportsGotoTargetsRequest": True,
    "supportsStepInTargetsRequest": True,
    "supportsModulesRequest": True,
    "supportsSingleThreadExecutionRequests": True,
    "supportSuspendDebuggee": True,
    "exceptionBreakpointFilters": [
        {"filter": dap.RAISED, "label": "Raised Exceptions", "default": False},
        {"filter": dap.UNCAUGHT, "label": "Uncaught Exceptions", "default": True},
    ],
}
