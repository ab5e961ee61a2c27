"""Shared operations."""
