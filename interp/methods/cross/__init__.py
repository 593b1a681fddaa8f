"""Crossed twins and ordinary questions, from annotations of what real pictures show."""
