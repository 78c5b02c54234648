"""Draw the test car with the median error: python docs/images/car.py RUN FOLDER"""

import sys
from pathlib import Path

import eqops
from eqops.data import load_dataset, plot_comparison
from eqops.training import relative_l2

if __name__ == "__main__":
    run, cars = eqops.load(sys.argv[1]), load_dataset("shapenetcar", sys.argv[2])["test"]
    results = [(car, car.fields["pressure"], run(car)["pressure"]) for car in cars]
    results.sort(key=lambda result: relative_l2(result[2], result[1]))
    car, truth, prediction = results[len(results) // 2]
    plot_comparison(
        car,
        truth,
        prediction,
        Path(__file__).with_suffix(".png"),
        title=f"Pressure on test car {car.name}",
        up=(0, 1, 0),
    )
