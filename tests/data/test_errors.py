import pickle

import cestkit as ck
from cestkit.data.errors import as_flags

SENTENCE = "Give `offsets`, `offset_unit='hz'`, `normalized=True`, `b0_correction=False` or `offsets` again."


def test_the_command_spells_options_as_flags():
    assert (
        as_flags(SENTENCE) == "Give --offsets, --offset-unit hz, --normalized, --no-b0-correction or --offsets again."
    )


def test_an_error_carries_its_options_between_processes():
    error = pickle.loads(pickle.dumps(ck.CestError(SENTENCE)))
    assert error.options == ("offsets", "offset_unit", "normalized", "b0_correction")


def test_a_caller_renames_options_and_nothing_else():
    error = ck.UnsupportedError("The offsets are unknown: give `offsets` or `unit='offsets'`.")
    renamed = error.renamed(offsets="wasabi_offsets")
    assert isinstance(renamed, ck.UnsupportedError)
    assert str(renamed) == "The offsets are unknown: give `wasabi_offsets` or `unit='offsets'`."
