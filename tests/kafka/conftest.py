from tests.worker.conftest import shop, topics

__all__ = ["shop", "topics"]
