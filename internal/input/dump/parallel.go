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

// A batch is full when it reaches either of these.
const (
	batchItems = 128
	batchBytes = 1 << 20
)

// maxWorkers is the most batches decoded at once. More would only wait for the sink.
const maxWorkers = 8

// A parallelDecoder decodes the items of a list on several cores, and passes them to the sink in their original order.
type parallelDecoder struct {
	*file
	filling batch
	running []chan batch // oldest first
}

type batch struct {
	items []batchItem
	text  []byte // holds the text of every item
}

type batchItem struct {
	item
	typeMeta metav1.TypeMeta
	obj      kinds.Object // nil unless it was decoded without any error or warning
}

func (p *parallelDecoder) add(it item, t metav1.TypeMeta) error {
	b := &p.filling
	start := len(b.text)
	b.text = append(b.text, it.text...)
	it.text = b.text[start:]
	b.items = append(b.items, batchItem{item: it, typeMeta: t})
	if len(b.items) < batchItems && len(b.text) < batchBytes {
		return nil
	}
	return p.flush(min(runtime.GOMAXPROCS(0), maxWorkers))
}

// flush starts decoding the current batch, and then finishes the oldest batches until at most maxRunning are left.
func (p *parallelDecoder) flush(maxRunning int) error {
	full := p.filling
	p.filling = batch{}
	done := make(chan batch, 1)
	p.running = append(p.running, done)
	go func() {
		for i, it := range full.items {
			full.items[i].obj = p.tryDecode(it)
		}
		done <- full
	}()
	for len(p.running) > maxRunning {
		b := <-p.running[0]
		p.running = p.running[1:]
		for _, it := range b.items {
			if err := p.finish(it); err != nil {
				p.running = nil
				return err
			}
		}
		p.filling = batch{items: b.items[:0], text: b.text[:0]} // reuse the memory
	}
	return nil
}

func (p *parallelDecoder) finish(it batchItem) error {
	if it.obj == nil {
		return p.readTyped(it.item, it.typeMeta)
	}
	p.generateName(it.obj)
	return p.emit(it.item, it.typeMeta, it.obj)
}

// tryDecode is safe to call concurrently. It returns nil for an item that needs an error or a warning,
// which is left to [file.readTyped].
func (r *reader) tryDecode(it batchItem) kinds.Object {
	kind, known := r.types[it.typeMeta]
	if !known {
		return nil
	}
	if err := limits.Check(it.text); err != nil {
		return nil
	}
	if kind.Kind == kinds.Pod && bytes.Contains(it.text, []byte(`"nodeName"`)) {
		pod := &v1.Pod{}
		err := json.Unmarshal(it.text, pod, r.strictWithoutEnv)
		if err != nil || pod.Spec.NodeName == "" {
			return nil
		}
		return pod
	}
	obj := kind.New()
	if err := json.Unmarshal(it.text, obj, r.strict); err != nil {
		return nil
	}
	return obj
}

// withoutEnvironment skips environment variables. They are often half of a bound pod's text, and nothing reads them.
func withoutEnvironment(options json.Options) json.Options {
	others, _ := json.GetOption(options, json.WithUnmarshalers)
	skip := json.UnmarshalFromFunc(func(d *jsontext.Decoder, _ *[]v1.EnvVar) error { return d.SkipValue() })
	return json.JoinOptions(options, json.WithUnmarshalers(json.JoinUnmarshalers(others, skip)))
}
