from robfw_example.factors import GridMode, Rings, SwappedColumns
from robfw_example.measures import Separation, SmallestCluster, UsualK
from robfw_example.proportion import LeastSquaresSlope, Line, MedianSlope, Proportion

import robfw.testing


@robfw.testing.parametrize(
    Rings,
    SwappedColumns,
    GridMode,
    GridMode(bins=20),
    SmallestCluster,
    Separation,
    UsualK,
    Proportion,
    Line,
    LeastSquaresSlope,
    MedianSlope,
)
def test_it_passes_robfws_checks(check):
    check()
