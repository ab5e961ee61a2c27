"""Stands in for the project's logger, which needs vLLM."""

import logging


def init_logger(name):
    logger = logging.getLogger(name)
    logger.warning_once = logger.warning
    return logger
