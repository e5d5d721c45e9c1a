"""What the end-to-end tests share.

To run one by hand, from tests/e2e: python3 -m unittest output/test_diff.py
"""
