package dump

import (
	"bytes"
	"runtime"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/kube/limits"
)

// A batch is full at so many items, or so many bytes.
const batchSize, batchBytes = 128, 1 << 20

// A lookahead decodes the items of a list on other cores, and takes them in their order.
type lookahead struct {
	*file
	filling batch
	running []chan batch
}

type batch struct {
	items []early
	text  []byte // of them all
}

// An early item has an obj if it has been decoded without any remark.
type early struct {
	item
	meta metav1.TypeMeta
	obj  kinds.Object
}

func (l *lookahead) add(it item, t metav1.TypeMeta) error {
	b := &l.filling
	b.text = append(b.text, it.text...)
	it.text = b.text[len(b.text)-len(it.text):]
	if b.items = append(b.items, early{item: it, meta: t}); len(b.items) < batchSize && len(b.text) < batchBytes {
		return nil
	}
	return l.advance(min(runtime.GOMAXPROCS(0), 8)) // more would only wait for the sink
}

// advance starts on the batch being filled, and takes the oldest until only so many are left.
func (l *lookahead) advance(left int) error {
	full, done := l.filling, make(chan batch, 1)
	l.filling, l.running = batch{}, append(l.running, done)
	go func() {
		for i, e := range full.items {
			full.items[i].obj = l.decode(e)
		}
		done <- full
	}()
	for ; len(l.running) > left; l.running = l.running[1:] {
		b := <-l.running[0]
		for _, e := range b.items {
			if err := l.takeAs(e.item, e.meta, e.obj); err != nil {
				l.running = nil
				return err
			}
		}
		l.filling = batch{b.items[:0], b.text[:0]}
	}
	return nil
}

// decode returns nil for an item that needs more care.
func (r *reader) decode(e early) kinds.Object {
	kind, known := r.kindOf(e.meta)
	if !known || limits.Check(e.text) != nil {
		return nil
	}
	if kind.Kind == kinds.Pod && bytes.Contains(e.text, []byte(`"nodeName"`)) {
		if pod := (&v1.Pod{}); json.Unmarshal(e.text, pod, r.lean) == nil && pod.Spec.NodeName != "" {
			return pod
		}
	} else if obj := kind.New(); json.Unmarshal(e.text, obj, r.strict) == nil {
		return obj
	}
	return nil
}

// withoutEnvironment is for bound pods. It is often half of their text, and nothing reads it.
func withoutEnvironment(options json.Options) json.Options {
	others, _ := json.GetOption(options, json.WithUnmarshalers)
	skip := json.UnmarshalFromFunc(func(d *jsontext.Decoder, _ *[]v1.EnvVar) error { return d.SkipValue() })
	return json.JoinOptions(options, json.WithUnmarshalers(json.JoinUnmarshalers(others, skip)))
}
