package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/internal/model/controller"
	"github.com/berth-scheduler/berth/internal/planner/plan"
)

// A Verdict says whether a change would complete and leave nothing worse than before.
type Verdict struct {
	OK bool `json:"ok"`
	// Problems has one sentence for each kind of problem, with the likeliest causes first.
	Problems []string `json:"problems"`
}

func (v Verdict) String() string {
	switch len(v.Problems) {
	case 0:
		return "OK: nothing would be newly Pending, refused, stuck or lost."
	case 1:
		return "NOT OK: " + v.Problems[0] + "."
	}
	return fmt.Sprintf("NOT OK: %s; and %s.", v.Problems[0], count(len(v.Problems)-1, "more problem"))
}

// Judge gives the verdict on a simulation.
func (s *Simulation) Judge() Verdict {
	problems := slices.Concat(
		summarize(s.BlockingBudgets, func(b plan.Budget) string {
			return fmt.Sprintf("%s would be blocked by the PodDisruptionBudget %s: %s", s.blockedStep(), b.Budget, b.Why)
		}),
		harm(s.Log, s.Pending),
		summarize(slices.DeleteFunc(slices.Clone(s.Rollouts), completes), func(r controller.Rollout) string {
			return fmt.Sprintf("the rollout of %s would stall, since %s", r.Workload, r.Why)
		}),
		summarize(slices.DeleteFunc(slices.Clone(s.Survive), isSurvived), func(loss plan.Loss) string {
			return fmt.Sprintf("without %s=%s, %s", loss.Label, loss.Value, harmOf(loss)[0])
		}),
	)
	for _, selector := range s.Unmatched {
		problems = append(problems, "no node matches "+selector)
	}
	for _, gap := range s.Gaps {
		if gap.Decisive {
			problems = append(problems, "the input is incomplete: "+gap.Text)
			break
		}
	}
	if s.DependsOnTies != nil && len(problems) > 0 {
		problems[0] = "depending on how ties between nodes fall, " + problems[0]
	}
	return Verdict{OK: len(problems) == 0, Problems: problems}
}

func (s *Simulation) blockedStep() string {
	if u := s.Upgrade; u != nil && u.StuckAt != "" {
		return fmt.Sprintf("after %d of %s, the upgrade of %s", u.Replaced, count(u.Nodes, "node"), u.StuckAt)
	}
	return "the drain"
}

func completes(r controller.Rollout) bool { return !r.Stalls }

func isSurvived(loss plan.Loss) bool { return len(harmOf(loss)) == 0 }

func harmOf(loss plan.Loss) []string {
	return harm(controller.Log{Lost: loss.Lost, Refused: loss.Refused, Stuck: loss.Stuck, FailedJobs: loss.FailedJobs}, loss.Pending)
}

// harm lists what would be worse for pods and Jobs.
func harm(log controller.Log, pending []plan.Pending) []string {
	return slices.Concat(
		summarize(log.Refused, func(r controller.Refusal) string { return fmt.Sprintf("%s would be refused: %s", r.What(), r.Why) }),
		summarize(slices.DeleteFunc(slices.Clone(pending), func(p plan.Pending) bool { return !p.New }), func(p plan.Pending) string {
			return fmt.Sprintf("%s would be newly Pending: %s", p.Pod, strings.TrimSuffix(p.Message, "."))
		}),
		summarize(log.Stuck, func(s controller.Stuck) string { return fmt.Sprintf("%s would be stuck: %s", s.Pod, s.Why) }),
		summarize(log.FailedJobs, func(j controller.FailedJob) string { return fmt.Sprintf("the Job %s would fail: %s", j.Job, j.Why) }),
		summarize(log.Lost, func(p controller.Departure) string { return p.Pod + " would be lost, since it has no controller" }),
	)
}

// summarize describes the first item and counts the rest. It returns one sentence, or none.
func summarize[T any](items []T, describe func(T) string) []string {
	switch len(items) {
	case 0:
		return nil
	case 1:
		return []string{describe(items[0])}
	}
	return []string{fmt.Sprintf("%s (and %d more like it)", describe(items[0]), len(items)-1)}
}
