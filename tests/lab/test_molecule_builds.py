def test_a_build_is_made_once_and_blcr_is_refused(bare_lab):
    bare_lab.controller("molecule", "test", "--scenario-name", "builds")
