"""Logs on standard error: readable on a terminal, and one JSON object a line anywhere else."""

import logging
import sys

import structlog


def configure() -> None:
    renderer = structlog.processors.LogfmtRenderer() if sys.stderr.isatty() else structlog.processors.JSONRenderer()
    formatter = structlog.stdlib.ProcessorFormatter(
        foreign_pre_chain=[
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.stdlib.add_log_level,
            structlog.stdlib.ExtraAdder(),
            # Plain tracebacks: rich ones show local variables, which may hold a token.
            structlog.processors.format_exc_info,
        ],
        processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, renderer],
    )
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("agentd").setLevel(logging.INFO)
    logging.captureWarnings(True)
