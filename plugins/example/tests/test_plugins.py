from robfw_example.factors import GridMode, Rings, SwappedColumns
from robfw_example.measures import Separation, SmallestCluster, UsualK

import robfw.testing


@robfw.testing.parametrize(
    Rings, SwappedColumns, GridMode, GridMode(bins=20), SmallestCluster, Separation, UsualK
)
def test_it_passes_robfws_checks(check):
    check()
