"""Log lines, on standard error."""

import logging


def start_logging(level: int = logging.INFO) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(
        logging.Formatter("%(asctime)s %(levelname)-7s %(message)s", "%Y-%m-%d %H:%M:%S")
    )
    logger = logging.getLogger("stream_detector")
    logger.handlers = [handler]
    logger.setLevel(level)
