"""A Snakemake logger that keeps per-job reports off the console, but not out of the log file.

Snakemake imports every logger plugin when it starts, so this module imports nothing of tensorbake.
"""

import logging
import os
import sys
from collections.abc import Callable

from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent

VERBOSE_VARIABLE = "TENSORBAKE_VERBOSE"
ROUTINE_EVENTS = {
    *(LogEvent.WORKFLOW_STARTED, LogEvent.RESOURCES_INFO, LogEvent.RUN_INFO, LogEvent.PROGRESS),
    *(LogEvent.JOB_INFO, LogEvent.GROUP_INFO, LogEvent.JOB_STARTED, LogEvent.JOB_FINISHED),
}
ROUTINE_MESSAGES = (
    *("Assuming unrestricted", "Building DAG", "Complete log", "Conda environments: ignored"),
    *("Provided ", "Using profile", "Using shell", "Using workflow specific", "host: "),
)
JOB_ERRORS = (LogEvent.JOB_ERROR, LogEvent.GROUP_ERROR)


class Console:
    """State that the running workflow shares with the log handler."""

    jobs_have_started = False
    is_interrupted: Callable[[], bool] = staticmethod(lambda: False)
    # Whether tensorbake will print its own explanation of why a job failed.
    explains_failure: Callable[[], bool] = staticmethod(lambda: False)


class LogHandler(LogHandlerBase):
    writes_to_stream = True
    writes_to_file = has_filter = has_formatter = needs_rulegraph = False

    def emit(self, record: logging.LogRecord) -> None:
        settings = self.common_settings
        wants_all = settings.dryrun or settings.verbose or settings.printshellcmds
        text = self._format_in_full(record)
        if not (wants_all or settings.debug_dag or os.environ.get(VERBOSE_VARIABLE)):
            text = _shortened(record, text)
        if text:
            print(text, file=sys.stdout if settings.stdout else sys.stderr, flush=True)

    def _format_in_full(self, record: logging.LogRecord) -> str:
        """Format the job's details and the rule's message.

        Snakemake would show only the message.
        """
        if not (message := getattr(record, "rule_msg", None)):
            return self.format(record)
        usual = self.format(logging.makeLogRecord(vars(record) | {"rule_msg": None}))
        return f"{usual.rstrip()}\n    message: {message}\n"


def _shortened(record: logging.LogRecord, text: str) -> str:
    event = getattr(record, "event", None)
    if record.levelno < logging.WARNING:
        is_routine = event in ROUTINE_EVENTS or text.lstrip().startswith(ROUTINE_MESSAGES)
        return "" if is_routine or Console.jobs_have_started else text
    is_of_a_job = event in JOB_ERRORS or "CalledProcessError" in text
    if Console.is_interrupted() and (is_of_a_job or "did not complete" in text):
        return ""  # The jobs were told to stop.
    if not (is_of_a_job and Console.explains_failure()):
        return text
    # Snakemake reports a failed job several times over, with its command and its traceback.
    if event in JOB_ERRORS:
        rule, logs = getattr(record, "rule_name", "a group"), getattr(record, "log", None)
        return f"Error in rule {rule}" + (f" (log: {', '.join(map(str, logs))})" if logs else "")
    return ""
