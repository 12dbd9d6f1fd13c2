"""Commands that go on in the background after their turn has ended."""
