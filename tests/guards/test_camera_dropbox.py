from examples.camera_dropbox import compare


def test_only_the_ordinary_learner_blocks_the_camera(tmp_path):
    assert compare(tmp_path, range(2)) == {"ordinary": [(2, True)] * 2, "myopic": [(1, False)] * 2}
