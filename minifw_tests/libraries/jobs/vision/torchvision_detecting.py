"""The real torchvision: a picture and its boxes are read and augmented, and a detector trains."""

import torch
import torchvision
from PIL import Image
from reporting import report
from torchvision import tv_tensors
from torchvision.models import detection
from torchvision.transforms import v2


def plain_nms(boxes, scores, threshold):
    overlaps, kept = torchvision.ops.box_iou(boxes, boxes) > threshold, []
    for index in scores.argsort(descending=True, stable=True).tolist():
        if not overlaps[index, kept].any():
            kept.append(index)
    return torch.tensor(kept, dtype=torch.int64)


torch.manual_seed(0)
v2.functional.to_pil_image(torch.rand(3, 48, 64)).save("picture.png")
if torchvision.extension._has_ops():
    picture = torchvision.io.read_image("picture.png")
else:  # the oracle cannot load extensions that were built for CUDA; roi_align has a fallback
    picture = v2.functional.pil_to_tensor(Image.open("picture.png"))
    torchvision.ops.boxes.nms = plain_nms
    torch.compiler.set_stance("force_eager")

corners = [[4.0, 6, 30, 28], [20, 10, 60, 44]]
boxes = tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=(48, 64))
steps = v2.ToDtype(torch.float32, scale=True), v2.RandomAffine(10), v2.ColorJitter(0.3, 0.3, 0.3)
picture, boxes = v2.Compose(steps)(tv_tensors.Image(picture), boxes)

backbone = torchvision.ops.Conv2dNormActivation(3, 4, stride=8)
model = detection.FasterRCNN(
    backbone,
    num_classes=3,
    min_size=48,
    rpn_anchor_generator=detection.rpn.AnchorGenerator(((16, 32),), ((1.0,),)),
    box_roi_pool=torchvision.ops.MultiScaleRoIAlign(["0"], 3, 2),
    box_detections_per_img=4,
)
losses = model([picture], [{"boxes": boxes, "labels": torch.tensor([1, 2])}])
sum(losses.values()).backward()
report(boxes=boxes, losses=losses, grad=backbone[0].weight.grad, found=model.eval()([picture]))
