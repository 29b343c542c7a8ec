"""Migrate snippets that were run on torch 0.3.0, and compare the result with what that torch gave."""

import json

import numpy as np
import pytest
import torch

from tests.support import CORPUS, migrated, run

FACTS = CORPUS / "facts"
ROWS = {row["name"]: row for row in map(json.loads, (FACTS / "torch-versions.jsonl").read_text().splitlines())}
PRELUDE = (FACTS / "torch-versions-prelude.py").read_text()
REPRODUCED = """
    variable.shares_storage variable.of_data_cuts_graph variable.requires_grad_leaves_source_alone
    variable.requires_grad_aliases variable.fresh_grad_per_wrap variable.computed_data_is_leaf
    variable.source_resized_after_wrap variable.rewrap_with_torch_tensor variable.type_equals
    variable.repackage_hidden variable.isinstance_unwrap_branch
    volatile.output_has_no_graph volatile.attribute_set_true volatile.target_then_cleared volatile.escapes_function
    volatile.ends_at_rewrap volatile.survives_detach volatile.false_does_not_enable_grad
    volatile.follows_data_not_scope
    data.manual_sgd data.assign_keeps_parameter data.assign_aliases data.assign_changes_shape data.swap_and_restore
    data.write_between_forward_and_backward data.masked_fill_on_graph_node data.straight_through_round data.resize_
    data.unsqueeze_ data.set_ data.label_refilled_after_forward data.numpy_on_grad
    scalar.loss_data0 scalar.data0_of_matrix scalar.loss_numpy0
    overload.add_alpha overload.addcmul_addcdiv overload.addmm backward.retain_variables
    nn.size_average_false nn.reduce_false_wins nn.init_old_names nn.clip_grad_norm
""".split()


def assert_same(got, recorded):
    if isinstance(recorded, list):
        for part, expected in zip(got, recorded, strict=True):
            assert_same(part, expected)
        return
    kind = "tensor" if torch.is_tensor(got) else type(got).__name__
    assert kind == recorded["kind"]
    if got is None:
        return
    values = got.detach() if torch.is_tensor(got) else got
    assert np.ravel(values).tolist() == pytest.approx(recorded["value"], rel=1e-5)


@pytest.mark.parametrize("name", REPRODUCED)
def test_migrated_snippet_gives_the_old_result(name):
    result = migrated(PRELUDE + ROWS[name]["code"] + "\n", version="0.3")
    assert_same(run(result)["r"], ROWS[name]["on"]["0.3.0"]["result"])
