"""EqFNO beside neuraloperator's FNO. Run ``python -m benchmarks.fno``."""
