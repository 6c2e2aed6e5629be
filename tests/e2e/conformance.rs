//! The conformance suite, against every driver.

use rowtide_tests::Suite;

pub fn register(suite: &mut Suite) {
    for behaviour in rowtide_conformance::behaviours() {
        suite.on_each_engine(behaviour.name, move |database| {
            let (drivers, location) = (rowtide::drivers(), database.url().parse().expect("a URL"));
            let driver = drivers.find(&location).expect("a driver");
            tokio::runtime::Runtime::new()
                .expect("a runtime")
                .block_on(behaviour.run(driver, &location));
        });
    }
}
