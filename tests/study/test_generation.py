import pytest
import yaml

from fundusgraph.core.errors import ConfigError, DataError
from fundusgraph.stages import planned_items
from fundusgraph.study.preflight import require_inputs
from tests.helpers import REPOSITORY, Project
from tests.miniatures import write_ddr, write_mfiddr


@pytest.fixture
def documented(tmp_path):
    """The study of the paper's Table VI, as the manual gives it."""
    text = (REPOSITORY / "docs/generation.md").read_text().split("```yaml\n")[1].split("```")[0]
    (tmp_path / "tiny.yaml").write_text(text)
    return Project(tmp_path)


def test_the_papers_fifteen_generators_have_its_prompts_and_recipe(documented):
    write_ddr(documented.folder / "data/DDR")
    write_mfiddr(documented.folder / "data/MFIDDR")
    study = documented.study(download=False)
    require_inputs(study)
    graded = [spec for spec in study.generators.values() if spec.grade is not None]
    assert (len(graded), len(study.generators)) == (15, 18)
    assert len({spec.prompt for spec in study.generators.values()}) == 18
    by_name = {spec.name: spec for spec in study.generators.values()}
    assert by_name["v2l3"].prompt == "a photo of v2l3sks severe diabetic retinopathy"
    assert by_name["v4l0"].class_prompt == "a photo of no diabetic retinopathy"
    assert by_name["v3"].prompt == "a photo of v3sks retina"
    tuning = by_name["v2l3"].set.tuning
    assert (tuning.steps, tuning.batch_size, tuning.learning_rate) == (15_000, 4, 2e-6)
    counts = {stage: len(items) for stage, items in planned_items(study).items()}
    assert [counts[stage] for stage in ("base", "generator", "generate", "assemble")] == [
        1,
        18,
        48,
        3,
    ]


def test_the_tiny_tokeniser_tells_every_prompt_apart(documented):
    from fundusgraph.generation.tiny import build_tiny

    prompts = [spec.prompt for spec in documented.study().generators.values()]
    tokens = build_tiny(32).tokenizer(prompts, truncation=True).input_ids
    assert len(set(map(tuple, tokens))) == 18
    assert [len(ids) - 2 for ids in tokens] == [len(text.replace(" ", "")) for text in prompts]


def test_a_label_table_takes_the_generated_datasets_place(documented):
    file = documented.folder / "tiny.yaml"
    study = yaml.safe_load(file.read_text())
    study["tables"]["mvgfdr_table6"].pop("beside")
    study["figures"]["mvgfdr_fig5"]["beside"] = ["mvg_ddr"]
    file.write_text(yaml.safe_dump({**study, "datasets": {"mvg_ddr": {"labels": "theirs.csv"}}}))
    study = documented.study()
    dataset = study.tables["mvgfdr_table6"].dataset
    assert (dataset.table.labels, dataset.views) == (documented.folder / "theirs.csv", 4)
    assert "true grade picks the generator" in dataset.caveat
    assert not study.generators


def test_each_id_follows_only_what_shapes_it(tmp_path):
    def ids(**settings):
        study = Project(tmp_path).write_generation_study(settings).study()
        return [
            set(items) for items in (study.bases, study.generators, study.generated, study.runs)
        ]

    def kept(**settings):
        return sum(ours == theirs for ours, theirs in zip(ids(), ids(**settings), strict=True))

    assert kept(sampling={"shards": 7, "batch_size": 3}, tuning={"micro_batch_size": 1}) == 4
    assert kept(sampling={"strength": 0.9}) == 2
    assert kept(tuning={"lora_rank": 4}) == 1
    assert kept(size=48) == kept(seed=1) == kept(pretraining={"steps": 3}) == 0
    assert ids(base="/here/sd15") == ids(base="/there/sd15") != ids(base="/here/sd21")


def test_other_rows_wait_for_no_generator_and_a_figure_alone_causes_none(tmp_path):
    other = {"dataset": "phantom", "rows": ["mvgfdr"], "columns": ["qwk"]}
    project = Project(tmp_path).write_generation_study(
        tables={"other": other}, compute={"runs_per_job": 1}
    )
    planned = project.planned(flags=["results/tiny/tables/other.csv"])
    assert planned == {"manifest": 1, "split": 1, "cache": 1, "train": 1, "predict": 1, "table": 1}
    narrowed = project.study(rows="mvgfdr")
    assert [dataset.name for dataset in narrowed.datasets.values()] == ["phantom"]
    assert len(project.study(rows="view_concat").figures["views"].pictured) == 2


@pytest.mark.parametrize(
    ("generators", "datasets", "message"),
    [
        ({"sampling": {"steps": 4}}, {}, "leaves no step"),
        ({"teacher": "source"}, {}, "teacher needs several views"),
        ({"source": "graded"}, {}, "'graded' is generated"),
        ({"source": "dr"}, {}, "Did you mean 'ddr'"),
        ({"teacher": "chexpert"}, {}, "by_grade needs one scale"),
        ({"size": 100}, {}, "multiple of 8"),
        ({}, {"free": {"split": {"by": "photograph"}}}, "splits of 'source'"),
        ({}, {"free": {"generated": {"generators": "defaults"}}}, "Did you mean 'default'"),
        ({}, {"more": {"generated": {"probe": True}}}, "'protocol' is a required"),
    ],
)
def test_settings_that_cannot_work_are_refused_on_loading(tmp_path, generators, datasets, message):
    with pytest.raises(ConfigError, match=message):
        Project(tmp_path).write_generation_study(generators, datasets=datasets).study()


@pytest.mark.parametrize("base", ["./a/b", "model", "~/no/such/model", "a/b/c"])
def test_a_missing_folder_of_the_base_model_stops_the_study_at_once(tmp_path, base):
    with pytest.raises(DataError, match=r"not a folder. Correct generators\.default\.base"):
        require_inputs(Project(tmp_path).write_generation_study({"base": base}).study())
