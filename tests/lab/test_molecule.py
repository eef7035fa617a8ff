def test_the_story_holds_on_real_hosts(bare_lab):
    bare_lab.controller("molecule", "test", "--scenario-name", "default")
