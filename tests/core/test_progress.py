from fundusgraph.core.progress import Progress


def test_time_left_comes_from_this_process_pace_after_a_resume(capsys):
    clock = iter([0, 15, 30, 31]).__next__
    progress = Progress("Work", 100, done=48, interval=20, clock=clock)
    for _ in range(3):
        progress.advance()
    # Two steps took 30 s, and 50 remain.
    assert capsys.readouterr().err == "Work: 50%, 50 of 100, 12 min 30 s left\n"
