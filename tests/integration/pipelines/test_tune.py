import polars as pl


def test_tune_resumes_and_reports_all_trials(driver):
    driver.update_params("disruption", "alarm", model="lda")
    path = driver.root / "reports/alarm/tune/trials.csv"
    driver.call_cli("tune", "alarm", "--trials", "1")
    first_trials = pl.read_csv(path)
    assert "shot_auc out of fold" in driver.call_cli("tune", "alarm", "--trials", "2").stdout
    trials = pl.read_csv(path)
    assert trials["trial"].to_list() == [0, 1, 2]
    assert trials["settings"].head(2).equals(first_trials["settings"])
    assert "--trials 0" in driver.call_cli("tune", "alarm", "--trials", "0", exit_code=2).stderr
