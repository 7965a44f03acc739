import pytest

from subtile.geometry.register_map import ALWAYS, EPILOGUE, LOOPS, MAIN_LOOP, RegisterMap, RegisterOverlap


def test_phases_share_registers_and_a_region_of_all_phases_lies_above_them():
    registers = RegisterMap("v")
    assert registers.take("fragments", 31, MAIN_LOOP) == 0
    assert registers.take("values", 16, EPILOGUE) == 0
    assert registers.take("sums", 64, ALWAYS) == 32
    assert registers.end() == 96


def test_an_overlap_in_a_common_phase_is_refused_with_both_names():
    registers = RegisterMap("s")
    registers.place("descriptor", 44, 4, LOOPS)
    registers.place("pointer", 43, 2, EPILOGUE)
    with pytest.raises(RegisterOverlap, match=r"argument.*overlaps.*descriptor"):
        registers.place("argument", 43, 2, MAIN_LOOP)


def test_fit_takes_the_lowest_aligned_gap():
    registers = RegisterMap("s")
    registers.place("first", 0, 3, ALWAYS)
    registers.place("second", 6, 2, ALWAYS)
    assert registers.place("descriptor", registers.gap(4, EPILOGUE, alignment=4), 4, EPILOGUE) == 8
    assert registers.place("pointer", registers.gap(2, EPILOGUE, alignment=2), 2, EPILOGUE) == 4
    assert registers.place("count", registers.gap(1, EPILOGUE), 1, EPILOGUE) == 3


def test_a_copy_leaves_its_original_alone():
    registers = RegisterMap("v")
    registers.copy().take("values", 8, EPILOGUE)
    assert registers.regions == []
    assert registers.end() == 0
