use super::*;
use crate::error::ErrorKind;

fn expiry() -> Error {
    Error::new(ErrorKind::GateExpired, "a test", "it expired")
}

#[test]
fn joints_agree_with_plain_sets_of_waits() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut waits = Vec::<Arc<Verdict>>::new();
        let mut sets = vec![(WaitsAhead::default(), BTreeSet::new()); 6];
        for _ in 0..100 {
            let (other, other_members) = sets[random.usize(..6)].clone();
            let (set, members) = &mut sets[random.usize(..6)];
            match (random.u8(..10), random.choice(0..waits.len())) {
                (0..3, Some(index)) => _ = waits[index].fulfil(),
                (3, Some(index)) => _ = waits[index].fail(&expiry()),
                (4, _) => {
                    set.forget_broken();
                    members.retain(|&index: &usize| waits[index].error().is_none());
                }
                (5..8, _) => {
                    set.add(&other);
                    members.extend(other_members);
                }
                _ => {
                    members.insert(waits.len());
                    waits.push(Arc::default());
                    set.add(&WaitsAhead::one(&waits[waits.len() - 1]));
                }
            }
            for (set, members) in &sets {
                let any = |test: fn(&Verdict) -> bool| members.iter().any(|&it| test(&waits[it]));
                let is_broken = any(|wait| wait.error().is_some());
                assert_eq!(set.check().is_err(), is_broken, "{seed}");
                assert_eq!(set.matter(), is_broken || any(|wait| !wait.has_ended()), "{seed}");
            }
        }
        waits.iter().for_each(|wait| _ = wait.fulfil());
        drop(sets);
        assert!(waits.iter().all(|wait| Arc::strong_count(wait) == 1), "{seed}");
    }
}

#[test]
fn a_long_chain_breaks_and_is_freed_without_recursion() {
    let waits: Vec<Arc<Verdict>> = (0..100_000).map(|_| Arc::default()).collect();
    let mut all = WaitsAhead::default();
    waits.iter().for_each(|wait| all.add(&WaitsAhead::one(wait)));
    waits[1..].iter().rev().for_each(|wait| _ = wait.fulfil());
    assert!(all.matter() && all.check().is_ok());
    waits[0].fail(&expiry());
    assert!(all.check().is_err());
    assert!(waits.iter().all(|wait| Arc::strong_count(wait) == 1));
}

#[test]
fn a_break_during_a_join_is_not_missed() {
    for _ in 0..300 {
        let waits: [Arc<Verdict>; 50] = std::array::from_fn(|_| Arc::default());
        let mut all = WaitsAhead::default();
        std::thread::scope(|scope| {
            scope.spawn(|| waits[0].fail(&expiry()));
            scope.spawn(|| waits[1..].iter().for_each(|wait| _ = wait.fulfil()));
            waits.iter().for_each(|wait| all.add(&WaitsAhead::one(wait)));
        });
        assert!(all.check().is_err());
    }
}
