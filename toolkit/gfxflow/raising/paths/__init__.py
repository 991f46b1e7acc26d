"""What a function may run, and what is known there before any IR is written."""
